"""Holds each task to its limits, from outside the sandbox and on any host.

A cgroup for each task would be exact, but entering one waits on the kernel for longer than a short task takes. So the
warden looks ten times a second, and the organization's cgroup bounds what can happen between two looks.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from dagyard_core import limits
from dagyard_core.limits import MB
from dagyard_sandbox.processes import LEFTOVERS, SERVERS, Process, ProcessTable
from dagyard_sandbox.ration import Ration

log = logging.getLogger(__name__)

_PAUSE, _IDLE_PAUSE = 0.1, 2.0
_WRITTEN_WHEN_FULL = MB  # Room for a task that deletes files.


@dataclass(eq=False)
class Charge:
    """A process that a session was given, with all that it starts."""

    memory: int = 0  # What it asks for, if that is more than its project's limit.
    pid: int = 0
    verdict: str = ""  # Why it was killed, as the end of a sentence about it.
    written: int | None = None
    began_at: float = field(default_factory=time.monotonic)


@dataclass(eq=False)
class Ward:
    """One sandbox."""

    table: ProcessTable
    ration: Ration
    servers: set[int]  # Its fork servers, and what it started with.
    charges: set[Charge] = field(default_factory=set)
    leftovers: Charge = field(default_factory=lambda: Charge(pid=LEFTOVERS))  # All that has cut loose from its task.
    known: set[int] = field(default_factory=set)  # The processes at the last look.

    def add(self, charge: Charge) -> None:
        charge.written = 0 if self.ration.organization in warden.excess else None
        self.charges.add(charge)
        warden.wake()

    def processes(self) -> dict[int, list[Process]]:
        return self.table.grouped({charge.pid for charge in self.charges.copy() if charge.pid}, self.servers.copy())

    def groups(self) -> list[_Group]:
        charges, found = (
            {each.pid: each for each in (*self.charges.copy(), self.leftovers) if each.pid},
            self.processes(),
        )
        known, self.known = self.known, {each.pid for group in found.values() for each in group}
        return [
            _Group(self, charges.get(key), group, known) for key, group in found.items() if key in (SERVERS, *charges)
        ]


class _Group(NamedTuple):
    """With no charge, the fork servers."""

    ward: Ward
    charge: Charge | None
    processes: list[Process]
    known: set[int]

    def resident(self) -> int:
        return sum(process.resident for process in self.processes)

    def memory(self) -> int:
        """A process that has just begun may still show its parent's."""
        return sum(self.ward.table.memory(each) for each in self.processes if each.pid in self.known)

    def kill(self, reason: str) -> None:
        for charge in [self.charge] if self.charge else self.ward.charges.copy():
            charge.verdict = charge.verdict or f"was killed{'' if self.charge else ' with its sandbox'}: {reason}"
        self.ward.table.kill(lambda: self.ward.processes().get(self.charge.pid if self.charge else SERVERS, []))


class Warden:
    def __init__(self) -> None:
        self.wards: set[Ward] = set()
        self.opened: dict[int, Ration] = {}  # By project, for whoever measures storage to take.
        self.excess: dict[int, int] = {}  # The bytes by which organizations are over their storage quotas.
        self._is_busy, self._woken, self._thread = False, threading.Event(), threading.Lock()

    def open(self, proc: int, ration: Ration) -> Ward:
        if self._thread.acquire(blocking=False):
            threading.Thread(target=self._run, name="warden", daemon=True).start()
        self.wards.add(ward := Ward(table := ProcessTable(proc), ration, set(table.pids())))
        self.opened[ration.project] = ration
        return ward

    def wake(self) -> None:
        if not self._is_busy:
            self._woken.set()

    def _run(self) -> None:
        looked_at_all = 0.0
        while True:
            self._is_busy = False
            self._woken.clear()
            if not any(ward.charges for ward in self.wards.copy()):
                self._woken.wait(_IDLE_PAUSE if self.wards else None)
            self._is_busy = True
            time.sleep(_PAUSE)
            now, spent, wards = time.monotonic(), time.thread_time(), self.wards.copy()
            if now - looked_at_all > _IDLE_PAUSE:
                looked_at_all = now
            else:
                wards = {
                    ward for ward in wards if any(now - each.began_at > _PAUSE / 2 for each in ward.charges.copy())
                }
            try:
                self._look_at(wards)
            except Exception:
                log.exception("The warden could not look at the sandboxes.")
            time.sleep(min(1, max(0, 20 * (time.thread_time() - spent) - _PAUSE)))  # A twentieth of a core at most.

    def _look_at(self, wards: set[Ward]) -> None:
        organizations: dict[int, list[_Group]] = defaultdict(list)
        for group in (group for ward in wards for group in ward.groups()):
            if reason := self._offence(group):
                group.kill(reason)
            else:
                organizations[group.ward.ration.organization].append(group)
        for groups in organizations.values():
            quota = max(group.ward.ration.memory for group in groups)
            if sum(map(_Group.resident, groups)) > quota and sum(sizes := list(map(_Group.memory, groups))) > quota:
                reason = f"its organization passed its memory quota of {quota // MB:,} MB, and it used the most"
                groups[sizes.index(max(sizes))].kill(reason)

    def _offence(self, group: _Group) -> str | None:
        ration, charge = group.ward.ration, group.charge
        excess = self.excess.get(ration.organization, 0)
        is_full = f"its organization is over its storage quota of {ration.storage // MB:,} MB"
        if sum(process.threads for process in group.processes) > limits.TASK_PROCESSES:
            return f"it passed the limit of {limits.TASK_PROCESSES:,} processes and threads"
        if excess > limits.STORAGE_SLACK:
            return is_full
        if not charge:
            return None
        limit = min(max(charge.memory, ration.task_memory), ration.memory)
        if group.resident() > limit and group.memory() > limit:
            whose = ", which is its organization's whole quota" if limit == ration.memory else ""
            return f"it passed its memory limit of {limit // MB:,} MB{whose}"
        written = sum(map(group.ward.table.written, group.processes)) if excess else None
        if written is None or charge.written is None:
            charge.written = written
        elif written - charge.written > _WRITTEN_WHEN_FULL:
            return f"it wrote to disk while {is_full}"
        return None


warden = Warden()
