"""Where archives, large logs and large XComs are kept. A project's are in a folder named for its key."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage, default_storage

from dagyard import db

# The key of a lock in PostgreSQL. A backup holds it, and whoever deletes stored files shares it.
KEEP_FILES = "hashtextextended('stored files', 0)"


def may_delete_files() -> bool:
    """Until the transaction ends."""
    return bool(db.query(f"SELECT pg_try_advisory_xact_lock_shared({KEEP_FILES}) AS may")[0].may)


class StorageError(OSError):
    """It is down or full, so it pays to try again later."""


def is_disk_full(error: object) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Store(Storage):
    """What Dagyard needs beyond Django's interface. A missing file raises FileNotFoundError."""

    def files(self, folder: str) -> Iterator[tuple[str, int]]:
        """Each one's name and size, however deep it is."""
        raise NotImplementedError

    def folders_here(self, folder: str) -> list[Path]:
        """Where the folder is on this machine's disk, if it is."""
        return []


store = cast(Store, default_storage)


@contextmanager
def failures(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except kinds as error:
        raise StorageError(f"storage failed ({getattr(error, 'strerror', None) or error})") from error


class DurableStorage(Store, FileSystemStorage):
    """A file is on the disk before `save` returns, as the row that will name it is once committed."""

    def save(self, name: str | None, content: IO[Any], max_length: int | None = None) -> str:
        with failures(OSError):
            saved = super().save(name, content, max_length)
            for path in (self.path(saved), Path(self.path(saved)).parent):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
        return saved

    def open(self, name: str, mode: str = "rb") -> File[Any]:
        with failures(OSError):
            return super().open(name, mode)

    def files(self, folder: str) -> Iterator[tuple[str, int]]:
        for path in Path(self.path(folder)).rglob("*"):
            if path.is_file():
                yield str(path.relative_to(self.path(""))), path.stat().st_size

    def folders_here(self, folder: str) -> list[Path]:
        return [Path(self.path(folder))]
