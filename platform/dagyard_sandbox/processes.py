"""A sandbox's processes as the host sees them, through the sandbox's own /proc and under its own numbers."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

_PAGE = os.sysconf("SC_PAGE_SIZE")
_ROUNDS = 50
SERVERS, LEFTOVERS = 0, -1


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    threads: int
    resident: int
    size: int


class ProcessTable:
    def __init__(self, proc: int) -> None:
        self._proc = proc

    def _read(self, path: str) -> bytes:
        """Nothing, if the process has gone."""
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY, dir_fd=self._proc)
            try:
                return os.read(descriptor, 4096)
            finally:
                os.close(descriptor)
        return b""

    def _list(self, path: str) -> list[str]:
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
            try:
                return list(filter(str.isdigit, os.listdir(descriptor)))
            finally:
                os.close(descriptor)
        return []

    def _process(self, pid: int) -> Process | None:
        stat = self._read(f"{pid}/stat").rpartition(b")")[2].split()
        return (
            Process(pid, int(stat[1]), int(stat[3]), int(stat[17]), int(stat[21]) * _PAGE, int(stat[20]))
            if stat
            else None
        )

    def pids(self) -> list[int]:
        return list(map(int, self._list(".")))

    def grouped(self, leaders: Collection[int], servers: Collection[int]) -> dict[int, list[Process]]:
        """Each under the leader of its session or of an ancestor's, or else under SERVERS or LEFTOVERS."""
        everyone = {each.pid: each for each in map(self._process, self.pids()) if each}
        groups: dict[int, list[Process]] = {}
        for process in everyone.values():
            ancestor = process
            for _ in range(_ROUNDS):
                if ancestor.session in leaders or ancestor.parent not in everyone:
                    break
                ancestor = everyone[ancestor.parent]
            is_ours = process.pid in servers or (process.parent in servers and process.parent != 1)  # 1 takes orphans.
            key = ancestor.session if ancestor.session in leaders else SERVERS if is_ours else LEFTOVERS
            groups.setdefault(key, []).append(process)
        return groups

    def memory(self, process: Process) -> int:
        """Its share of what it has in common with its forks, and no file's cache. This is slow to find."""
        sizes = re.findall(rb"(?m)^(?:Pss_Anon|Pss_Shmem): +(\d+)", self._read(f"{process.pid}/smaps_rollup"))
        now, parent = self._process(process.pid), self._process(process.parent)
        # Between vfork and exec, a child has its parent's very memory.
        if not now or (parent and (parent.resident, parent.size) == (now.resident, now.size)):
            return 0
        return min(now.resident, sum(map(int, sizes)) * 1024) if len(sizes) == 2 else now.resident

    def written(self, process: Process) -> int:
        """To any disk, by it and by its children that have ended."""
        return sum(map(int, re.findall(rb"(?m)^write_bytes: (\d+)", self._read(f"{process.pid}/io"))))

    def deleted_files(self) -> Iterator[os.stat_result]:
        """Those that are still open, and so still take room."""
        for pid in self._list("."):
            for descriptor in self._list(f"{pid}/fd"):
                with suppress(OSError):
                    if not (found := os.stat(f"{pid}/fd/{descriptor}", dir_fd=self._proc)).st_nlink:
                        yield found

    def kill(self, find: Callable[[], Collection[Process]]) -> None:
        """All are stopped first. Otherwise each that died would make room for another fork."""
        stopped: set[int] = set()
        for _ in range(_ROUNDS):
            if not (new := {process.pid for process in find()} - stopped):
                break
            self._signal(new, signal.SIGSTOP)
            stopped |= new
        self._signal(stopped, signal.SIGKILL)

    def _signal(self, pids: Collection[int], number: int) -> None:
        for pid in sorted(pids, reverse=True):
            with suppress(OSError):
                descriptor = os.open(str(pid), os.O_RDONLY | os.O_DIRECTORY, dir_fd=self._proc)
                try:
                    signal.pidfd_send_signal(descriptor, number)
                finally:
                    os.close(descriptor)

    def __del__(self) -> None:
        os.close(self._proc)  # Not with its sandbox, since the warden's thread may still be reading.
