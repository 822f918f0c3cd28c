"""Keeps the parts of the service running, and leaves none behind."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dagyard.errors import StartError

_PR_SET_PDEATHSIG, _CLONE_NEWUSER = 1, 0x10000000
_NOBODY = 65534
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class Part:
    name: str
    command: Sequence[Any]
    stop_signal: int = signal.SIGTERM
    not_as_root: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0

    def start(self) -> subprocess.Popen[bytes]:
        self.started_at = time.monotonic()
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "cwd": "/", "start_new_session": True} | self.options
        self.process = subprocess.Popen(self.command, preexec_fn=self._in_child, **options)
        return self.process

    def run(self) -> None:
        """For a step that ends by itself."""
        try:
            if self.start().wait():
                raise StartError(f"The step “{self.name}” failed; the cause is above.")
        finally:
            self.stop()

    def _in_child(self) -> None:
        if self.not_as_root and os.geteuid() == 0:
            # PostgreSQL refuses root. Under another name it can still reach folders that only root may enter.
            if _libc.unshare(_CLONE_NEWUSER):
                raise OSError(ctypes.get_errno(), "unshare")
            for name, text in {"setgroups": "deny", "uid_map": f"{_NOBODY} 0 1"}.items():
                Path("/proc/self", name).write_text(text)
        _libc.prctl(_PR_SET_PDEATHSIG, self.stop_signal)  # In case we are killed outright.

    @property
    def ended(self) -> bool:
        return self.process is not None and self.process.poll() is not None

    def ask_to_stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)

    def stop(self) -> None:
        if self.process:
            self.ask_to_stop()
            self.finish_off()

    def finish_off(self) -> None:
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)  # Also its children, if it died and left them.
            self.process.wait()
            self.process = None


class Supervisor:
    """Parts are added in stages, and stopped in the reverse order. Use it from the main thread only."""

    def __init__(self) -> None:
        self._stages: list[Sequence[Part]] = []

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, *_: object) -> None:
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
        for stage in reversed(self._stages):
            for part in stage:
                part.ask_to_stop()
            for part in stage:
                part.finish_off()
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def start(self, *parts: Part, ready: Callable[[], bool]) -> None:
        self._stages.append(parts)
        for part in parts:
            part.start()
        while not ready():
            for part in parts:
                if part.ended:
                    raise StartError(f"{part.name} ended while it was starting; the cause is above.")
            time.sleep(0.05)

    def watch(self) -> None:
        """Restart whatever dies, for ever."""
        while True:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
            for part in (part for stage in self._stages for part in stage if part.ended):
                assert part.process
                print(f"{part.name} ended (status {part.process.returncode}); starting it again.", file=sys.stderr)
                part.finish_off()
                time.sleep(max(0, part.started_at + 1 - time.monotonic()))
                part.start()
