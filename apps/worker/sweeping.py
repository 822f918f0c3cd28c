"""The thread that deletes files which nothing names any more."""

from __future__ import annotations

import shutil
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from django.conf import settings
from django.db import connection
from django_scopes import scope

from apps.deployments.models import Deployment
from apps.environments import pruning
from apps.projects.models import Project
from apps.runs.xcoms import litter_sweep
from dagyard import db
from dagyard.embedded import toolchain
from dagyard_sandbox import folders

_PAUSE, _HOUR = 20, 3600


def _strays(home: Path, wanted: Collection[str]) -> list[Path]:
    """One that is new may be a deployment's that is still being stored."""
    found = (path for path in home.glob("*") if path.name not in wanted)
    return [path for path in found if time.time() - path.lstat().st_ctime > _HOUR]


def _sweep_trees() -> None:
    """Another machine may have deleted a project that was unpacked here too."""
    for tree in _strays(settings.DATA.trees, set(Deployment._base_manager.values_list("digest", flat=True))):
        shutil.rmtree(tree, ignore_errors=True)


def sweep_environments() -> None:
    home, projects = settings.DATA.environments, set(map(str, Project.objects.values_list("pk", flat=True)))
    if strays := _strays(home, projects):
        folders.delete(toolchain.locate(), strays)
    for own in (each for each in home.glob("*") if each.name in projects):
        with scope(project=int(own.name)):
            if old := pruning.set_aside(own):
                folders.delete(toolchain.locate(), old)


def keep_sweeping_trees() -> NoReturn:
    """For a web server's machine, which unpacks trees to show them."""
    while True:
        with suppress(*db.PASSING_ERRORS), closing(connection):
            _sweep_trees()
        time.sleep(_HOUR)


class Sweeper:
    def __init__(self) -> None:
        self._due_at = 0.0

    def step(self) -> float:
        with closing(connection):
            if time.monotonic() > self._due_at:
                self._due_at = time.monotonic() + _HOUR
                _sweep_trees()
                sweep_environments()
            return 0 if litter_sweep() else _PAUSE
