"""The kernel's own ceiling on an organization's memory and processes, and its equal share of the CPU."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

CONTROLLERS = ("memory", "pids", "cpu")
Homes = Mapping[str, str]  # For each controller that we may use, the cgroup in which organizations get theirs.

_lock = threading.Lock()  # So that a cgroup is not removed between being made and being entered.


def is_v2(folder: str | Path) -> bool:
    return Path(folder, "cgroup.controllers").exists()


def _own() -> dict[str, Path]:
    """This process's cgroup, for each controller."""
    rows = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    paths = {name: Path(path) for _, names, path in rows for name in names.split(",")}
    found: dict[str, Path] = {}
    for mount in map(str.split, Path("/proc/self/mountinfo").read_text().splitlines()):
        (root, place), (kind, *_, options) = mount[3:5], mount[mount.index("-") + 1 :]
        with suppress(KeyError, OSError, ValueError):  # A mount that does not hold our cgroup.
            if kind == "cgroup2":
                folder = place / paths[""].relative_to(root)
                found |= dict.fromkeys((folder / "cgroup.controllers").read_text().split(), folder)
            elif kind == "cgroup":
                found |= {name: place / paths[name].relative_to(root) for name in options.split(",") if name in paths}
    return {name: found[name] for name in CONTROLLERS if name in found}


def _write(file: Path, value: object) -> None:
    file.write_text(str(value))


def _try(file: Path, value: object) -> None:
    with suppress(OSError):
        _write(file, value)


def _remove(folder: Path) -> None:
    for each in (*folder.glob("*/"), folder):
        with suppress(OSError):  # It still has a process.
            each.rmdir()


@contextmanager
def _locked(folder: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _make_home(own: Path, controllers: list[str], undo: ExitStack) -> Path:
    """A lock marks one that is in use. A process id would not, to a server in another namespace."""
    for old in own.glob("dagyard-*"):
        with suppress(OSError), _locked(old, fcntl.LOCK_EX | fcntl.LOCK_NB):
            _remove(old)
    home, enable = own / f"dagyard-{token_hex(4)}", " ".join(f"+{name}" for name in controllers)
    if is_v2(own) and (own / "cgroup.type").exists():
        # Only the root, which has no type, may both hold processes and hand controllers down. So we step aside.
        (server := Path(f"{home}-server")).mkdir(exist_ok=True)
        undo.callback(_remove, server)
        _write(server / "cgroup.procs", 0)
        undo.callback(_try, own / "cgroup.procs", 0)
        undo.callback(_try, own / "cgroup.subtree_control", enable.replace("+", "-"))
    home.mkdir(exist_ok=True)
    undo.callback(_remove, home)
    undo.enter_context(_locked(home))
    for folder in (own, home) if is_v2(own) else ():
        _write(folder / "cgroup.subtree_control", enable)
    return home


@contextmanager
def prepared() -> Iterator[Homes]:
    """Enter it before starting any other process. What this user may not have is left out."""
    own = _own()
    homes: dict[str, str] = {}
    with ExitStack() as stack:
        for folder in dict.fromkeys(own.values()):
            controllers = [name for name in own if own[name] == folder]
            with suppress(OSError), _locked(folder), ExitStack() as undo:
                homes |= dict.fromkeys(controllers, str(_make_home(folder, controllers, undo)))
                stack.push(undo.pop_all())
        yield homes


def enter(homes: Homes, name: str, pid: int, *, memory: int, processes: int) -> None:
    """Organizations weigh the same for the CPU, as every new cgroup does."""
    settings = {
        ("memory", True): {"memory.max": memory, "memory.swap.max": 0},
        ("memory", False): {"memory.limit_in_bytes": memory, "memory.swappiness": 0},
        **{("pids", version): {"pids.max": processes} for version in (True, False)},
    }
    with _lock:
        for controller, home in homes.items():
            (folder := Path(home, name)).mkdir(exist_ok=True)
            for file, value in settings.get((controller, is_v2(home)), {}).items():
                _try(folder / file, value)  # A kernel may have no swap, and v1 refuses a limit below what is in use.
        for home in set(homes.values()):
            _write(Path(home, name, "cgroup.procs"), pid)


def remove_empty(homes: Homes) -> None:
    with _lock:
        for home in set(homes.values()):
            for folder in Path(home).glob("*/"):
                _remove(folder)
