"""Keeps the parts of the service running, and leaves none behind.

Those written in Python are forks of this process, so that one copy of Django and our code serves them all.
"""

from __future__ import annotations

import ctypes
import logging
import mmap
import os
import select
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from setproctitle import setproctitle

from dagyard.errors import StartError

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG, _CLONE_NEWUSER = 1, 0x10000000
_NOBODY = 65534
_STOPS = (signal.SIGINT, signal.SIGTERM)
_PULSE_SECONDS, _MISSED_PULSES = 5, 12
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class Part:
    name: str
    work: Sequence[Any] | Callable[[], object]  # A command, or a function to call in a fork.
    stop_signal: int = signal.SIGTERM
    stop_seconds: float = 10
    hurry_signal: int | None = None  # For a second request to stop.
    not_as_root: bool = False
    is_quiet: bool = False
    has_pulse: bool = False  # It is killed if it freezes for a minute.
    pid: int = 0
    status: int | None = None
    started_at: float = 0
    _missed: int = 0
    _pulse: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 1))

    def start(self) -> None:
        self.started_at, self.status, self._missed = time.monotonic(), None, 0
        _flush()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)  # So that the child never runs our handlers.
        try:
            if not (pid := os.fork()):
                self._become(mask)
            self.pid = pid
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def run(self) -> None:
        """For a step that ends by itself."""
        try:
            self.start()
            self.wait(None)
            if self.status:
                raise StartError(f"The step “{self.name}” failed; the cause is above.")
        finally:
            self.signal(self.stop_signal)
            self.finish_off()

    def _become(self, mask: Any) -> NoReturn:
        status = 1
        try:
            self._detach()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            if not callable(self.work):
                os.execvp(self.work[0], list(map(str, self.work)))
            setproctitle(f"dagyard {self.name}")
            if self.has_pulse:
                threading.Thread(target=self._beat, name="pulse", daemon=True).start()
            self.work()
            status = 0
        except SystemExit as ended:
            status = ended.code if isinstance(ended.code, int) else int(bool(ended.code))
        except StartError as error:
            print(f"Error: {error}", file=sys.stderr)
        except BaseException:
            traceback.print_exc()
        finally:
            _flush()
            os._exit(status)

    def _detach(self) -> None:
        os.setsid()
        os.chdir("/")
        for number in (*_STOPS, *(() if callable(self.work) else (signal.SIGPIPE, signal.SIGXFSZ))):
            signal.signal(number, signal.SIG_DFL)
        for descriptor in (0, 1) if self.is_quiet else (0,):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        if self.not_as_root and os.geteuid() == 0:
            # PostgreSQL refuses root. Under another name it can still reach folders that only root may enter.
            if _libc.unshare(_CLONE_NEWUSER):
                raise OSError(ctypes.get_errno(), "unshare")
            for name, text in {"setgroups": "deny", "uid_map": f"{_NOBODY} 0 1"}.items():
                Path("/proc/self", name).write_text(text)
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if self.has_pulse else self.stop_signal)  # If we are killed.

    def _beat(self) -> None:
        while True:
            self._pulse[0] = 1
            time.sleep(_PULSE_SECONDS / 2)

    def feel_pulse(self) -> None:
        """Misses are counted, not timed, so that a machine that was suspended is not taken for a frozen part."""
        self._missed, self._pulse[0] = 0 if self._pulse[0] or not self.has_pulse else self._missed + 1, 0
        if self._missed >= _MISSED_PULSES:
            log.error("The %s has been frozen for a minute, and is killed.", self.name)
            self.signal(signal.SIGKILL)

    def wait(self, seconds: float | None) -> bool:
        """Whether it has ended."""
        if self.pid and self.status is None and _await_an_end([self], seconds):
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.status is not None

    def signal(self, number: int | None) -> None:
        if number and self.pid and self.status is None:
            os.kill(self.pid, number)

    def finish_off(self) -> None:
        if self.pid:
            self.wait(self.stop_seconds)
            self.signal(signal.SIGKILL)
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)  # Its children, if it died and left them.
            self.wait(None)
            self.pid = 0


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # The disk that it goes to may be full.
            stream.flush()


def _await_an_end(parts: Sequence[Part], seconds: float | None) -> bool:
    descriptors = [os.pidfd_open(part.pid) for part in parts]
    try:
        poller = select.poll()
        for descriptor in descriptors:
            poller.register(descriptor, select.POLLIN)
        return bool(poller.poll(seconds and seconds * 1000))
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


class Supervisor:
    """Parts are added in stages, and stopped in the reverse order. It must be this process's only thread."""

    def __init__(self) -> None:
        self._stages: list[Sequence[Part]] = []

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        handlers = {number: signal.signal(number, self._hurry) for number in _STOPS}
        for stage in reversed(self._stages):
            for part in stage:
                part.signal(part.stop_signal)
            for part in stage:
                part.finish_off()
        for number, handler in handlers.items():
            signal.signal(number, handler)

    @property
    def _parts(self) -> list[Part]:
        return [part for stage in self._stages for part in stage]

    def _hurry(self, *_: object) -> None:
        for part in self._parts:
            part.signal(part.hurry_signal)

    def start(self, *parts: Part) -> None:
        self._stages.append(parts)
        for part in parts:
            part.start()

    def await_ready(self, ready: Callable[[], object]) -> None:
        while not ready():
            for part in self._parts:
                if part.wait(0):
                    raise StartError(f"The {part.name} ended while it was starting; the cause is above.")
            time.sleep(0.03)

    def watch(self) -> NoReturn:
        """Restart whatever dies or freezes, for ever."""
        while True:
            if not _await_an_end(self._parts, _PULSE_SECONDS):
                for part in self._parts:
                    part.feel_pulse()
            for part in (part for part in self._parts if part.wait(0)):
                log.error("The %s ended (status %s); starting it again.", part.name, part.status)
                part.finish_off()
                time.sleep(max(0, part.started_at + 1 - time.monotonic()))
                part.start()
