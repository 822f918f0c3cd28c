"""A deployment's writable copy on the project's disk, and carrying what tasks wrote there into another."""

from __future__ import annotations

import fcntl
import filecmp
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dagyard_core import sandbox_paths

_POPULATED = ".dagyard-populated"
_CARRIED = ".dagyard-carried"
_OUR_LINK = 10**9  # The time that marks one as made here, and so not to be carried.


@contextmanager
def locked(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def populate(source: str | Path, copy: str | Path) -> None:
    """Fill the copy, once. Several sandboxes may share it."""
    os.makedirs(copy, exist_ok=True)
    with locked(Path(copy, _POPULATED)) as marker:
        if not os.fstat(marker).st_size:
            for name in set(os.listdir(copy)) - {_POPULATED}:  # From a start that was cut short.
                path = Path(copy, name)
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            shutil.copytree(source, copy, symlinks=True, dirs_exist_ok=True)
            os.write(marker, b"yes\n")


def link_usual_paths(dags_folder: str) -> None:
    """Wherever a repository keeps its DAG folder and those beside it, Airflow's containers mount them in its home."""
    dags = Path(os.path.relpath(dags_folder, sandbox_paths.HOME))
    beside = (
        [dags.parent / path.name for path in Path(sandbox_paths.SOURCE, dags.parent).iterdir() if path.is_dir()]
        if dags.parent.parts
        else []
    )
    for name, target in (("dags", dags), *((path.name, path) for path in beside)):
        if Path(name) == target:
            continue
        with suppress(OSError):  # The project or a task has something there already.
            os.symlink(target, link := f"{sandbox_paths.HOME}/{name}")
            os.utime(link, ns=(_OUR_LINK, _OUR_LINK), follow_symlinks=False)


def stamp(path: str | Path) -> tuple[int, int] | None:
    """Equal for a deployed file and its copy, until a task writes to the copy."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def is_written(name: str) -> bool:
    """Whether a task has changed or removed one of the deployment's files."""
    deployed = f"{sandbox_paths.SOURCE}/{name}"
    return not os.path.isdir(deployed) and stamp(deployed) != stamp(f"{sandbox_paths.HOME}/{name}")


def _deploy_changed(old: Path, new: Path) -> bool:
    if old.is_file() and new.is_file():
        return not filecmp.cmp(old, new, shallow=False)
    return os.path.lexists(old) or os.path.lexists(new)


def _record_of(copy: Path) -> dict[str, int | None]:
    """What has been carried into it, or into those before it: each file's inode, and None for a folder."""
    return dict(json.loads((copy / _CARRIED).read_text())) if (copy / _CARRIED).exists() else {}


def _inode(path: Path) -> int | None:
    return path.lstat().st_ino if stamp(path) else None


def _written(old_source: Path, old_copy: Path, new_copy: Path) -> Iterator[Path]:
    """The folders that tasks made, and the files that they wrote."""
    for folder, folders, files in os.walk(old_copy):
        here = Path(folder).relative_to(old_copy)
        if not (new_copy / here).resolve().is_relative_to(new_copy):  # A task made a link that leads out of it.
            folders.clear()
            continue
        links = [name for name in folders if Path(folder, name).is_symlink()]
        folders[:] = [name for name in folders if name != "__pycache__"]
        if not (old_source / here).is_dir():
            yield here
        for path in (here / name for name in (*files, *links) if not name.startswith((_POPULATED, _CARRIED))):
            if (written := stamp(old_copy / path)) and written[1] != _OUR_LINK and written != stamp(old_source / path):
                yield path


def carry(old_source: Path, old_copy: Path, new_source: Path, new_copy: Path) -> None:
    """A file is carried once, so that one which was deleted since stays deleted. The old copy is only read."""
    populate(new_source, new_copy)
    old_copy.chmod(0o755)
    with locked(new_copy / _POPULATED):
        carried, inherited = _record_of(new_copy), _record_of(old_copy)
        for path in _written(old_source, old_copy, new_copy):
            source, target = old_copy / path, new_copy / path
            if source.is_dir() and not source.is_symlink():
                if str(path) not in carried:
                    with suppress(FileExistsError, NotADirectoryError):
                        target.mkdir(parents=True)
                    carried[str(path)] = None
            elif (written := stamp(source)) and carried.get(str(path)) != _inode(source):
                present = stamp(target)
                newer = present is None or present == stamp(new_source / path) or present[1] < written[1]
                if newer and not _deploy_changed(old_source / path, new_source / path):
                    _link(source, target)
                    carried[str(path)] = _inode(target)
        for name, inode in inherited.items():  # After a rollback, the new copy may have what the old one deleted.
            is_inside = (new_copy / name).parent.resolve().is_relative_to(new_copy)
            if (
                inode
                and is_inside
                and inode == _inode(new_copy / name)
                and not stamp(old_copy / name)
                and not stamp(new_source / name)
            ):
                (new_copy / name).unlink()
        (draft := new_copy / f"{_CARRIED}-draft").unlink(missing_ok=True)
        draft.write_text(json.dumps(inherited | carried))
        draft.rename(new_copy / _CARRIED)


def _link(source: Path, target: Path) -> None:
    # The deploy may have put a file where a folder was, or the reverse, and a task may delete the source meanwhile.
    with suppress(FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError):
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        os.link(source, target, follow_symlinks=False)


if __name__ == "__main__":
    carry(Path("/old"), Path("/copies", sys.argv[1]), Path("/new"), Path("/copies", sys.argv[2]))
