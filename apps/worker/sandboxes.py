"""This worker's warm sandboxes, one for each deployment in use, and the imported files that they keep for a moment."""

from __future__ import annotations

import math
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
from apps.worker.turns import starts
from dagyard import tallies
from dagyard.embedded import toolchain
from dagyard_core import wire
from dagyard_core.limits import MB
from dagyard_sandbox import sandbox
from dagyard_sandbox.errors import ProcessError, ProcessLostError, SandboxError
from dagyard_sandbox.sandbox import Sandbox
from dagyard_sandbox.session import ForkServer, Session

IDLE_SECONDS = 70  # Enough that a DAG which runs every minute stays warm.
REUSE_SECONDS = 5
UNUSED_SECONDS = 10  # For one that has only parsed. Most deployments are not followed by a run.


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
    others: threading.Event | None = None  # Set once those that were in line behind it have started too.
    users: int = 0
    used_at: float = 0
    patience: float = UNUSED_SECONDS
    _memory: tuple[float, int] = (-math.inf, 0)

    def memory(self, now: float) -> int:
        if now - self._memory[0] > IDLE_SECONDS / 2:  # It is slow to measure.
            self._memory = now, self.sandbox.memory() if self.sandbox else 0
        return self._memory[1]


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
    except ProcessLostError as error:
        raise SandboxError(f"a process {error} while importing {version.file}") from None
    except ProcessError as error:
        raise ProcessError(f"{error} while importing {version.file}") from None
    sandbox.libraries.note(version.file, loaded.libraries)
    return loaded


def _start(deployment: Deployment) -> Sandbox:
    try:
        started = start_sandbox(deployment)
    except SandboxError:
        tallies.count("sandbox_starts", "failed")
        raise
    tallies.count("sandbox_starts", "started")
    return started


class Sandboxes:
    def __init__(self) -> None:
        toolchain.locate()
        self._lock = threading.Lock()
        self._slots: dict[tuple[int, int], _Slot] = {}  # By deployment, and revision of the project's variables.
        self._imports: dict[int, dict[int, Import]] = {}

    @contextmanager
    def use(
        self, deployment: Deployment, environment_revision: int | None = None, *, to_run: bool = False
    ) -> Iterator[Sandbox]:
        if environment_revision is None:
            environment_revision = Project.objects.get(pk=deployment.project_id).environment_revision
        with self._lock:
            slot = self._slots.setdefault((deployment.pk, environment_revision), _Slot(deployment.project_id))
            slot.users += 1
            slot.patience = IDLE_SECONDS if to_run else slot.patience
        try:
            with slot.lock:
                if slot.sandbox and not slot.sandbox.alive:
                    slot.sandbox.close()
                    slot.sandbox = None
                running, others = slot.sandbox, slot.others
                if not running:
                    running = slot.sandbox = _start(deployment)
                    slot.others, others = starts.last, None
            if others:  # So that each project in a burst has its first task before any has its second.
                others.wait()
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

    def warm_runs(self) -> list[int]:
        with self._lock:
            return [pk for pk, found in self._imports.items() if any(each.server for each in found.values())]

    def __len__(self) -> int:
        return len(self._slots)

    def forget_runs(self, run_pks: Iterable[int]) -> None:
        with self._lock:
            forgotten = [each for pk in run_pks for each in self._imports.pop(pk, {}).values()]
        for each in forgotten:
            each.drop()

    def tidy(self, *, deployed: int | None = None) -> None:
        """End those that are stale or past the memory budget, and at once the older ones of a project just deployed."""
        now = time.monotonic()
        with self._lock:
            imports = [(pk, each) for pk, found in self._imports.items() for each in found.values()]
            idle = [(slot.used_at, key, slot) for key, slot in self._slots.items() if not slot.users]
        ending, projects, room = [], set(), settings.WARM_MEMORY_MB * MB
        for used_at, key, slot in sorted(idle, key=lambda each: -each[0]):
            project = slot.project_id
            patience = slot.patience if project not in projects else 0 if project == deployed else REUSE_SECONDS
            projects.add(project)
            if now - used_at > patience or (not deployed and (room := room - slot.memory(now)) < 0):
                with self._lock:
                    if not slot.users and slot.used_at == used_at and self._slots.get(key) is slot:
                        ending.append(self._slots.pop(key))
        for _, each in imports:
            if now - each.made_at > REUSE_SECONDS and each.lock.acquire(blocking=False):
                each.drop()
                each.lock.release()
        # A run may have ended on another worker.
        self.forget_runs(pk for pk, each in imports if now - each.made_at > 600)
        _close(ending)

    def close(self) -> None:
        _close(list(self._slots.values()))


def _close(slots: list[_Slot]) -> None:
    for slot in slots:
        if slot.sandbox:
            slot.sandbox.close()
