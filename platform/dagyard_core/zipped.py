"""DAGs that are packed in a zip with their modules."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST_MODULES = 2000
# Python can import from no other, and of the others it would inflate a whole block to read one byte.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def zipped_modules(path: Path, limit: int, only: str | None = None) -> Iterator[tuple[str, bytes]]:
    """The name and the start of each, up to `limit` bytes in all. What is not a sound zip has none."""
    if path.suffix.lower() != ".zip" or not os.path.isfile(path):
        return
    with (
        suppress(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError),
        zipfile.ZipFile(path) as zipped,
    ):
        modules = [
            each for each in zipped.infolist() if each.filename.endswith(".py") and only in (None, each.filename)
        ]
        for module in sorted(modules, key=lambda each: (each.filename.count("/"), each.filename))[:_MOST_MODULES]:
            if module.compress_type in _METHODS and limit > 0:
                with zipped.open(module) as file:
                    limit -= len(text := file.read(limit))
                yield module.filename, text
