from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from airflow.io import get_fs


class ObjectStoragePath:
    """A path such as `s3://conn_id@bucket/key`. Its file system is made only when it is first used."""

    __version__ = 1

    def __init__(self, *parts: Any, conn_id: str | None = None, protocol: str | None = None, **options: Any) -> None:
        first, *rest = parts or ("",)
        scheme, _, path = str(first).rpartition("://")
        head, slash, tail = path.partition("/")
        user, _, head = head.rpartition("@") if scheme else ("", "", head)
        self.protocol, self.storage_options = protocol or scheme or "file", options
        self.conn_id: str | None = conn_id or user or getattr(first, "conn_id", None)
        self._pure = PurePosixPath(head + slash + tail, *map(str, rest))

    def _at(self, path: Any) -> ObjectStoragePath:
        return ObjectStoragePath(str(path), conn_id=self.conn_id, protocol=self.protocol, **self.storage_options)

    def __str__(self) -> str:
        return f"{self.protocol}://{f'{self.conn_id}@' if self.conn_id and self.protocol != 'file' else ''}{self.path}"

    def __repr__(self) -> str:
        return f"ObjectStoragePath({str(self)!r})"

    def __fspath__(self) -> str:
        return self.path if self.protocol == "file" else self.as_uri()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __lt__(self, other: ObjectStoragePath) -> bool:
        return str(self) < str(other)

    def __truediv__(self, other: Any) -> ObjectStoragePath:
        return self._at(self._pure / str(other))

    def __getattr__(self, name: str) -> Any:
        """What needs only the path's text."""
        if name in ("name", "stem", "suffix", "suffixes", "parts", "match"):
            return getattr(self._pure, name)
        if name in ("joinpath", "with_name", "with_stem", "with_suffix"):
            return lambda *args: self._at(getattr(self._pure, name)(*args))
        raise AttributeError(f"An ObjectStoragePath has no {name}.")

    @property
    def path(self) -> str:
        return str(self._pure)

    @property
    def parent(self) -> ObjectStoragePath:
        return self._at(self._pure.parent)

    @property
    def bucket(self) -> str:
        return self.path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self.path.partition("/")[2]

    @property
    def fs(self) -> Any:
        return get_fs(self.protocol, self.conn_id, self.storage_options)

    def as_uri(self) -> str:
        return f"{self.protocol}://{self.path}"

    def relative_to(self, other: Any) -> PurePosixPath:
        return self._pure.relative_to(ObjectStoragePath(other).path)

    def serialize(self) -> dict[str, Any]:
        return {"path": self.as_uri(), "conn_id": self.conn_id, "kwargs": self.storage_options}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> ObjectStoragePath:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    def open(self, mode: str = "r", **options: Any) -> Any:
        return self.fs.open(self.path, mode, **options)

    def read_bytes(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def write_bytes(self, data: bytes) -> int:
        self.fs.pipe_file(self.path, data)
        return len(data)

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.read_bytes().decode(encoding, errors)

    def write_text(self, data: str, encoding: str = "utf-8") -> int:
        self.write_bytes(data.encode(encoding))
        return len(data)

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def is_dir(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def size(self) -> int:
        return int(self.fs.size(self.path))

    def checksum(self) -> int:
        return int(self.fs.checksum(self.path))

    def stat(self) -> os.stat_result:
        changed = self.fs.modified(self.path).timestamp() if self.is_file() else 0
        return os.stat_result((0o040755 if self.is_dir() else 0o100644, 0, 0, 1, 0, 0, self.size(), *[changed] * 3))

    def iterdir(self) -> Iterator[ObjectStoragePath]:
        return (self._at(path) for path in self.fs.ls(self.path, detail=False) if path.rstrip("/") != self.path)

    def glob(self, pattern: str) -> Iterator[ObjectStoragePath]:
        return map(self._at, self.fs.glob(f"{self.path}/{pattern}"))

    def rglob(self, pattern: str) -> Iterator[ObjectStoragePath]:
        return self.glob(f"**/{pattern}")

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if not (exist_ok and self.exists()):
            self.fs.mkdir(self.path, create_parents=parents)

    def touch(self, mode: int = 0o666, exist_ok: bool = True) -> None:
        if not self.exists():
            self.write_bytes(b"")

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            self.fs.rm_file(self.path)

    def rmdir(self, recursive: bool = True) -> None:
        self.fs.rm(self.path, recursive=True) if recursive else self.fs.rmdir(self.path)

    def copy(self, dst: Any, recursive: bool = False, **_: Any) -> None:
        target = ObjectStoragePath(dst)
        if self.is_dir():
            if not recursive:
                raise IsADirectoryError(f"{self} is a folder. Pass recursive=True.")
            for source in map(self._at, self.fs.find(self.path)):
                (copied := target / source.relative_to(self)).fs.makedirs(copied.parent.path, exist_ok=True)
                source.copy(copied)
            return
        with self.open("rb") as source, (target / self.name if target.is_dir() else target).open("wb") as written:
            shutil.copyfileobj(source, written)

    def move(self, path: Any, recursive: bool = False, **_: Any) -> ObjectStoragePath:
        if (target := ObjectStoragePath(path)) != self and target != self.parent:
            self.copy(target, recursive)
            self.fs.rm(self.path, recursive=recursive)
        return target

    rename = replace = move
