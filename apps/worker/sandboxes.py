"""This worker's warm sandboxes, one for each deployment in use, and the imported files that they keep for a moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from django.conf import settings
from django.db import connection

from apps.dags.selectors import Version
from apps.deployments.models import Deployment
from apps.projects.models import Project
from apps.projects.walls import walls_of
from apps.worker.environments import start_sandbox, workspace
from dagyard.embedded import toolchain
from dagyard_core import wire
from dagyard_sandbox import sandbox
from dagyard_sandbox.errors import ProcessError
from dagyard_sandbox.sandbox import Sandbox
from dagyard_sandbox.session import ForkServer, Session

IDLE_SECONDS = 70  # Enough that a DAG which runs every minute stays warm.
IDLE_SANDBOXES = 32
REUSE_SECONDS = 5


@dataclass
class Import:
    """A process that has imported a run's file, and forks that run's tasks for a few seconds."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    server: ForkServer | None = None
    parent: ForkServer | None = None  # Another comes with new environment variables, or more libraries.
    made_at: float = 0
    vault_revision: int | None = None  # If the import read a Variable, it holds only until any is changed.
    secrets: frozenset[str] = frozenset()
    compared: bool = False  # Whether the run's graph has been checked against its file.
    reusable: bool = True

    def holds(self, parent: ForkServer, vault_revision: int) -> bool:
        is_fresh = parent is self.parent and time.monotonic() - self.made_at < REUSE_SECONDS
        return is_fresh and self.vault_revision in (None, vault_revision)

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


def carry(old: Deployment, new: Deployment) -> None:
    with closing(connection):
        _, ration = walls_of(new.project)
    sandbox.carry(toolchain.locate(), workspace(old), workspace(new), ration)


def load(session: Session, sandbox: Sandbox, version: Version, shape: str | None = None) -> wire.Loaded:
    """Give the session a new process that has imported the DAG."""
    sandbox.libraries.fork(session, version.file)
    try:
        which = {"file": version.file, "dag_id": version.spec.dag_id, "shape": shape}
        loaded = session.order("load", wire.Loaded, settings.IMPORT_TIMEOUT, **which)
    except ProcessError as error:
        raise ProcessError(f"{error} while importing {version.file}") from None
    sandbox.libraries.note(version.file, loaded.libraries)
    return loaded


class Sandboxes:
    def __init__(self) -> None:
        toolchain.locate()
        self._lock = threading.Lock()
        self._slots: dict[tuple[int, int], _Slot] = {}  # By deployment, and revision of the project's variables.
        self._imports: dict[int, dict[int, Import]] = {}

    @contextmanager
    def use(self, deployment: Deployment, environment_revision: int | None = None) -> Iterator[Sandbox]:
        if environment_revision is None:
            environment_revision = Project.objects.get(pk=deployment.project_id).environment_revision
        with self._lock:
            slot = self._slots.setdefault((deployment.pk, environment_revision), _Slot(deployment.project_id))
            slot.users += 1
        try:
            with slot.lock:
                if slot.sandbox and not slot.sandbox.alive:
                    slot.sandbox.close()
                    slot.sandbox = None
                running = slot.sandbox = slot.sandbox or start_sandbox(deployment)
            yield running
        finally:
            with self._lock:
                slot.users -= 1
                slot.used_at = time.monotonic()

    def discard(self, deployment: Deployment) -> None:
        """For one that failed, which nothing else can be using."""
        with self._lock:
            ending = [self._slots.pop(key) for key in list(self._slots) if key[0] == deployment.pk]
        _close(ending)

    def close_idle(self, project_pk: int) -> bool:
        """Returns whether the project had any, idle or not."""
        with self._lock:
            keys = [key for key, slot in self._slots.items() if slot.project_id == project_pk]
            ending = [self._slots.pop(key) for key in keys if not self._slots[key].users]
        _close(ending)
        return bool(keys)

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
