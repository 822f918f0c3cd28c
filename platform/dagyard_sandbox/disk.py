"""A project's disk, for the server to read and write.

Tasks may be changing it, so each step of a path is opened from the last and none may be a link.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple
from uuid import uuid4

from dagyard_sandbox.jail import HOST_TENANT

MOST_LISTED = 10_000


class Entry(NamedTuple):
    name: str
    kind: str  # folder, file, link or other.
    size: int
    changed_at: float


@contextmanager
def folder(root: Path, parts: Sequence[str]) -> Iterator[int]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for part in parts:
            inner = os.open(_checked(part), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def _checked(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise OSError(0, "That cannot name a file")
    return name


def entries(inside: int) -> list[Entry]:
    found, kinds = [], {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}
    with os.scandir(inside) as listing:
        for each in islice(listing, MOST_LISTED):
            with suppress(FileNotFoundError):
                facts = each.stat(follow_symlinks=False)
                found.append(
                    Entry(each.name, kinds.get(stat.S_IFMT(facts.st_mode), "other"), facts.st_size, facts.st_mtime)
                )
    return sorted(found, key=lambda each: (each.kind != "folder", each.name))


def reader(inside: int, name: str) -> IO[bytes]:
    descriptor = os.open(_checked(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=inside)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "It is not an ordinary file")
    return open(descriptor, "rb")


def _give(name: str, inside: int) -> None:
    if os.geteuid() == 0:
        os.chown(name, HOST_TENANT, HOST_TENANT, dir_fd=inside, follow_symlinks=False)


def write(inside: int, name: str, pieces: Iterable[bytes]) -> None:
    """It appears whole, so that a sensor never finds half of it."""
    draft, name = f".upload-{uuid4().hex}", _checked(name)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=inside), "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        _give(draft, inside)
        os.rename(draft, name, src_dir_fd=inside, dst_dir_fd=inside)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=inside)


def make_folder(inside: int, name: str) -> None:
    os.mkdir(_checked(name), 0o755, dir_fd=inside)
    _give(name, inside)


def delete(inside: int, name: str) -> None:
    try:
        os.unlink(_checked(name), dir_fd=inside)
    except IsADirectoryError:
        shutil.rmtree(name, dir_fd=inside)
