"""This worker's warm sandboxes, one for each deployment in use, and the imported files that they keep for a moment."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.conf import settings

from apps.dags.selectors import Version
from apps.deployments import trees
from apps.deployments.models import Deployment
from dagyard.embedded import toolchain
from dagyard_core import wire
from dagyard_sandbox import sandbox
from dagyard_sandbox.errors import ProcessError, SandboxError
from dagyard_sandbox.sandbox import Sandbox, Workspace
from dagyard_sandbox.session import ForkServer, Session

IDLE_SECONDS = 70  # Enough that a DAG which runs every minute stays warm.
IDLE_SANDBOXES = 32
REUSE_SECONDS = 5


@dataclass
class Import:
    """A process that has imported a run's file, and forks that run's tasks for a few seconds."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    server: ForkServer | None = None
    made_at: float = 0
    vault_revision: int | None = None  # If the import read a Variable, it holds only until any is changed.
    secrets: frozenset[str] = frozenset()
    compared: bool = False  # Whether the run's graph has been checked against its file.
    reusable: bool = True

    def holds(self, vault_revision: int) -> bool:
        return time.monotonic() - self.made_at < REUSE_SECONDS and self.vault_revision in (None, vault_revision)

    def drop(self) -> None:
        if server := self.server:
            self.server = None
            server.close()


@dataclass
class _Slot:
    project_id: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    sandbox: Sandbox | None = None
    users: int = 0
    used_at: float = 0


def workspace(deployment: Deployment) -> Workspace:
    disk = settings.DATA.disks / str(deployment.project_id)
    return Workspace(trees.fetch(deployment.archive, deployment.digest), disk, str(deployment.number))


def carry(old: Deployment, new: Deployment) -> None:
    sandbox.carry(toolchain.locate(), workspace(old), workspace(new))


def load(session: Session, server: Sandbox, version: Version, shape: str | None = None) -> wire.Loaded:
    """Give the session a new process that has imported the DAG."""
    session.fork(server)
    try:
        which = {"file": version.file, "dag_id": version.spec.dag_id, "shape": shape}
        return session.order("load", wire.Loaded, settings.IMPORT_TIMEOUT, **which)
    except ProcessError as error:
        raise ProcessError(f"{error} while importing {version.file}") from None


def _start(deployment: Deployment) -> Sandbox:
    dags = os.path.normpath(f"{wire.HOME}/{deployment.dags_folder}")
    environment = {
        "AIRFLOW_HOME": wire.HOME,
        "AIRFLOW__CORE__DAGS_FOLDER": dags,
        "AIRFLOW__CORE__PLUGINS_FOLDER": f"{wire.HOME if dags == wire.HOME else os.path.dirname(dags)}/plugins",
        "AIRFLOW__WEBSERVER__BASE_URL": settings.BASE_URL + deployment.project.url("dags"),
        "DAGYARD_DIALECT": str(deployment.dialect),
    }
    try:
        files = workspace(deployment)
        return Sandbox(toolchain.locate(), files, environment, None if settings.NO_NETWORK else settings.EGRESS)
    except OSError as error:
        raise SandboxError(str(error)) from error


class Sandboxes:
    def __init__(self) -> None:
        toolchain.locate()
        self._lock = threading.Lock()
        self._slots: dict[int, _Slot] = {}
        self._imports: dict[int, dict[int, Import]] = {}

    @contextmanager
    def use(self, deployment: Deployment) -> Iterator[Sandbox]:
        with self._lock:
            slot = self._slots.setdefault(deployment.pk, _Slot(deployment.project_id))
            slot.users += 1
        try:
            with slot.lock:
                if slot.sandbox and not slot.sandbox.alive:
                    slot.sandbox.close()
                    slot.sandbox = None
                running = slot.sandbox = slot.sandbox or _start(deployment)
            yield running
        finally:
            with self._lock:
                slot.users -= 1
                slot.used_at = time.monotonic()

    def import_of(self, run_pk: int, deployment_pk: int) -> Import:
        with self._lock:
            return self._imports.setdefault(run_pk, {}).setdefault(deployment_pk, Import(made_at=time.monotonic()))

    def forget_runs(self, run_pks: Iterable[int]) -> None:
        for pk in run_pks:
            for each in self._imports.pop(pk, {}).values():
                each.drop()

    def tidy(self, *, deployed: int | None = None) -> None:
        """End what has not been used for a while, and at once the older sandboxes of a project just deployed."""
        now = time.monotonic()
        with self._lock:
            imports = [(pk, each) for pk, found in self._imports.items() for each in found.values()]
            idle = sorted(((slot.used_at, pk) for pk, slot in self._slots.items() if not slot.users), reverse=True)
            ending, projects = [], set()
            for rank, (used_at, pk) in enumerate(idle):
                project = self._slots[pk].project_id
                patience = IDLE_SECONDS if project not in projects else 0 if project == deployed else REUSE_SECONDS
                stale = now - used_at > patience
                projects.add(project)
                if stale or rank >= IDLE_SANDBOXES:
                    ending.append(self._slots.pop(pk))
        for _, each in imports:
            if now - each.made_at > REUSE_SECONDS and each.lock.acquire(blocking=False):
                each.drop()
                each.lock.release()
        # A run may have ended on another worker.
        self.forget_runs(pk for pk, each in imports if now - each.made_at > 3600)
        _close(ending)

    def close(self) -> None:
        _close(list(self._slots.values()))


def _close(slots: list[_Slot]) -> None:
    for slot in slots:
        if slot.sandbox:
            slot.sandbox.close()
