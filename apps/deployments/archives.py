"""Reading what people upload: a zip, a tar or one Python file. Nothing in it is trusted."""

from __future__ import annotations

import errno
import functools
import gzip
import lzma
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from dagyard.errors import InvalidError, TooLargeError
from dagyard_core.limits import MB

UPLOAD_BYTES = 100 * MB
UPLOAD_TOO_LARGE = f"The upload is larger than {UPLOAD_BYTES // MB} MB."
UNPACKED_BYTES = 500 * MB
ENTRIES = 50_000
_LONGEST_PATH = 1000
CLUTTER = frozenset({"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", "__pycache__", ".git", ".ipynb_checkpoints"})
_CORRUPT = (
    zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError,
)  # fmt: skip


class Entry(NamedTuple):
    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int = 0
    executable: bool = False
    open: Callable[[], AbstractContextManager[IO[bytes]]] | None = None
    target: str = ""


def _zip_entries(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for info in archive.infolist():
        name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16  # Windows tools write backslashes.
        if not info.flag_bits & 0x800:
            with suppress(UnicodeError):  # macOS writes UTF-8 names without the flag that says so.
                name = name.encode("cp437").decode()
        if info.flag_bits & 1:
            raise InvalidError("The zip is protected by a password. Upload one that is not.")
        if name.endswith("/"):
            yield Entry(name, "folder")
        elif stat.S_ISLNK(mode):
            with archive.open(info) as link:
                yield Entry(name, "link", target=os.fsdecode(link.read(_LONGEST_PATH)))
        else:
            yield Entry(name, "file", info.file_size, bool(mode & 0o100), functools.partial(archive.open, info))


def _tar_entries(archive: tarfile.TarFile) -> Iterator[Entry]:
    def reader(member: tarfile.TarInfo) -> IO[bytes]:
        try:
            file = archive.extractfile(member)
        except (KeyError, RecursionError):
            file = None
        if file is None:
            raise tarfile.ReadError(f"{member.name} is a hard link to no file")
        return file

    for member in archive:
        if member.isfile() or member.islnk():
            yield Entry(member.name, "file", member.size, bool(member.mode & 0o100), functools.partial(reader, member))
        elif member.issym():
            yield Entry(member.name, "link", target=member.linkname)
        else:
            yield Entry(member.name, "folder" if member.isdir() else "other")
    # A tar that is cut off between two entries, or whose compressed data is damaged, shows it only at its end.
    assert archive.fileobj
    archive.fileobj.seek(archive.offset)
    if not (rest := archive.fileobj.read(MB)) or any(rest):
        raise tarfile.ReadError("it has no proper end")


def unpack(file: IO[bytes], name: str, into: Path) -> list[str]:
    """Returns warnings. Raises InvalidError, with the reason, for an archive that is refused."""
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    try:
        if start.startswith(b"PK"):
            with zipfile.ZipFile(file) as zipped:
                return write(_zip_entries(zipped), into)
        if name.lower().endswith(".py"):
            return write([Entry(f"dags/{name[:-3]}.py", "file", open=lambda: file)], into)
        if not tarfile.is_tarfile(file):
            what = "is empty" if not start else "is not a zip, a tar or a .py file, or it is corrupt"
            raise InvalidError(f"{name} {what}.")
        with tarfile.open(fileobj=file) as tarred:
            return write(_tar_entries(tarred), into)
    except NotImplementedError as error:
        raise InvalidError(f"{name} cannot be read: {error}. Zip it with ordinary (deflate) compression.") from None
    except (*_CORRUPT, ValueError, OSError) as error:
        if isinstance(error, OSError) and (error.filename or error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise  # Ours, such as a full disk, and not the archive's fault.
        raise InvalidError(f"{name} is corrupt or cut short: {error}.") from None


def inner_path(name: str) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or re.match(r"[A-Za-z]:[/\\]", name):
        raise InvalidError(f"{name!r} is an absolute path. Paths must start in the project's own folder.")
    if ".." in path.parts:
        raise InvalidError(f"The path {name!r} has a “..”, which could lead out of the project.")
    if re.search("[\0\ud800-\udfff]", name):
        raise InvalidError(f"The name {name!r} is not UTF-8 text.")
    if (
        len(name.encode()) > _LONGEST_PATH
        or any(len(part.encode()) > 255 for part in path.parts)
        or len(path.parts) > 100
    ):
        raise InvalidError(f"A path is too long: {name[:100]!r}…")
    return path


def is_kept(path: PurePosixPath) -> bool:
    return CLUTTER.isdisjoint(path.parts) and not path.name.startswith("._")


def write(entries: Iterable[Entry], into: Path) -> list[str]:
    """Links are made last, so that nothing is written through one. The caller checks where they lead."""
    warnings: list[str] = []
    links: dict[Path, str] = {}
    room = UNPACKED_BYTES
    for count, entry in enumerate(entries, 1):
        path = inner_path(entry.name)
        if count > ENTRIES:
            raise TooLargeError(f"The project has more than {ENTRIES:,} files and folders.")
        _check_room(room - entry.size)
        if not path.parts or not is_kept(path):
            room -= entry.size  # A compressed tar must be inflated even to pass over it.
            continue
        try:
            (into / (path if entry.kind == "folder" else path.parent)).mkdir(parents=True, exist_ok=True)
            if entry.open:
                room = _copy(entry.open, into / path, room)
                (into / path).chmod(0o755 if entry.executable else 0o644)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise InvalidError(f"The project has both a file and a folder along the path {entry.name!r}.") from None
        if entry.kind == "link":
            links[into / path] = entry.target
        elif entry.kind == "other":
            warnings.append(f"{path} was skipped: it is not a file, a folder or a link.")
    for link, target in links.items():
        if os.path.lexists(link) or not target or "\0" in target:
            warnings.append(f"The link {link.relative_to(into)} was skipped: it clashes with a file, or is empty.")
        else:
            link.symlink_to(target)
    return warnings


def _copy(open_source: Callable[[], AbstractContextManager[IO[bytes]]], target: Path, room: int) -> int:
    with open_source() as source, target.open("wb") as copy:
        while piece := source.read(MB):
            _check_room(room := room - len(piece))
            copy.write(piece)
    return room


def _check_room(room: int) -> None:
    if room < 0:
        raise TooLargeError(f"The project unpacks to more than {UNPACKED_BYTES // MB} MB.")
