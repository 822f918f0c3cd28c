"""Notices what a file does while it is imported, to tell whether importing it again could give something else."""

from __future__ import annotations

import builtins
import os
import random
import sys
import threading
from collections.abc import Callable
from importlib.util import source_from_cache
from types import CodeType, FrameType
from typing import Any

from dagyard_core import sandbox_paths
from dagyard_runner import libraries
from dagyard_runner.working_copy import stamp

_OUTSIDE = frozenset({
    "socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "sqlite3.connect",
    "subprocess.Popen", "os.system", "os.posix_spawn", "os.fork",
})  # fmt: skip
_CHANGES = frozenset({"os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.truncate"})
_UNSEEDED = object()
_CLOCKS = frozenset({"now", "utcnow", "today", "yesterday", "days_ago"})


class Watch:
    """A context manager, for one use in a process."""

    def __init__(self, *, clock: bool) -> None:
        self.volatile = False  # It read something that can change.
        self.leaves_traces = False  # A fork of this process would not be like a fresh import.
        self.read_clock = False
        self.paths: set[str] = set()  # Those of the deployment that it read or looked at.
        self._deployed_files: dict[str, object] = {}
        self._clock = clock
        self._on = False

    def __enter__(self) -> Watch:
        self._descriptors = len(os.listdir("/proc/self/fd"))
        self._random = random.getstate()
        # Audit hooks miss these.
        self._originals = {name: getattr(os, name) for name in ("stat", "lstat", "access")}
        for name, original in self._originals.items():
            setattr(os, name, self._watching(original))
        self._import, builtins.__import__ = builtins.__import__, self._importing
        self._numpy = _numpy_seed()
        sys.addaudithook(self._audit)
        self._on = True
        return self

    def __exit__(self, *_: object) -> None:
        self._on = False
        sys.setprofile(None)
        if builtins.__import__ == self._importing:
            builtins.__import__ = self._import
        for name, original in self._originals.items():
            setattr(os, name, original)
        self.leaves_traces |= (
            threading.active_count() > 1
            or len(os.listdir("/proc/self/fd")) != self._descriptors
            or random.getstate() != self._random
            or _numpy_seed() not in (self._numpy, _UNSEEDED)
        )

    def is_stale(self) -> bool:
        """Whether a task has since written to one of the deployment's files that the import read."""
        return any(stamp(path) != read for path, read in self._deployed_files.items())

    def _importing(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """What a large library does as it is imported is no concern of ours, and watching would double its time."""
        if not self._on or not libraries.is_large(name) or kwargs.get("level", args[3] if len(args) > 3 else 0):
            return self._import(name, *args, **kwargs)
        profile, self._on, builtins.__import__ = sys.getprofile(), False, self._import
        sys.setprofile(None)
        untouched = random.getstate() == self._random
        try:
            return self._import(name, *args, **kwargs)
        finally:
            self._random = random.getstate() if untouched else self._random
            self._on, builtins.__import__ = True, self._importing
            sys.setprofile(profile)

    def _watching(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
            if self._on:
                self._read(path, listing=False)
            return original(path, *args, **kwargs)

        for support in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            if original in support:
                support.add(watched)
        return watched

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._on:
            return
        if event in _OUTSIDE:
            self.volatile = True
        elif event == "exec":
            # Following calls doubles an import's time, so it starts with the first of the files that names a clock.
            if self._clock and _is_the_projects(arguments[0]) and _names_a_clock(arguments[0]):
                self._clock = False
                sys.setprofile(self._profile)
        elif event in ("open", "os.listdir", "os.scandir") or event in _CHANGES:
            if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                if event == "open" and not arguments[2] & os.O_WRONLY and isinstance(name := arguments[0], str):
                    is_cache = "/__pycache__/" in name and name.endswith(".pyc")
                    self._read(source_from_cache(name) if is_cache else name, listing=False)
            elif event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                self.leaves_traces = True
                if event == "open" and arguments[2] & os.O_RDWR:
                    self._read(arguments[0], listing=False)
            else:
                self._read(arguments[0], listing=event != "open")

    def _read(self, path: Any, *, listing: bool) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.path.abspath(os.fsdecode(path)).replace("/usr/local/airflow", sandbox_paths.HOME, 1)
        if not f"{name}/".startswith(sandbox_paths.ON_DISK):
            return
        self._on = False
        deployed = name.replace(sandbox_paths.HOME, sandbox_paths.SOURCE, 1)
        untouched = name != deployed and stamp(deployed) and (os.path.isdir(deployed) or stamp(deployed) == stamp(name))
        self.volatile |= listing or not untouched
        if untouched:
            self.paths |= {os.path.relpath(each, sandbox_paths.HOME) for each in (name, os.path.realpath(name))}
        if untouched and not os.path.isdir(deployed):
            self._deployed_files[name] = stamp(name)
        self._on = True

    def _profile(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in _CLOCKS:
            caller: FrameType | None = frame
        elif event == "call" and frame.f_code.co_name in _CLOCKS:
            caller = frame.f_back
        else:
            return
        if caller and _is_the_projects(caller.f_code):
            self.read_clock = True
            sys.setprofile(None)


def _is_the_projects(code: CodeType) -> bool:
    return code.co_filename.startswith(sandbox_paths.HOME)


def _names_a_clock(code: CodeType) -> bool:
    words = (*code.co_names, *(each for each in code.co_consts if isinstance(each, str)))
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return not _CLOCKS.isdisjoint(words) or any(map(_names_a_clock, inner))


class Sought:
    """A finder that finds nothing, and notes each module's name that a file of the project could have."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if path is None or any(str(folder).startswith((sandbox_paths.HOME, "/usr/local/airflow")) for folder in path):
            self.names.add(name.rpartition(".")[2])


def _numpy_seed() -> object:
    """It differs once anything has seeded NumPy's generator."""
    if not (numpy_random := sys.modules.get("numpy.random")):
        return _UNSEEDED
    generator = numpy_random.mtrand._rand._bit_generator
    return generator.state["state"]["key"].tobytes() if generator._seed_seq is None else _UNSEEDED


def reseed() -> None:
    """After a fork. Python reseeds its own generator, but not NumPy's."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
