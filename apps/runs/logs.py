"""A try's log: written in pieces while it runs, and read from any position."""

from __future__ import annotations

import codecs
import functools
import gzip
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db.models import Max, QuerySet

from apps.runs.models import LogChunk, TaskInstance
from dagyard.storage import StorageError
from dagyard_core.limits import MB
from dagyard_core.masking import Masker

LOG_CHARACTERS = settings.TASK_LOG_MB * MB
IN_A_ROW = 32_000
_IN_A_FILE = 2 * MB
_FLUSH_SECONDS = 0.4

Decoder = functools.partial(codecs.getincrementaldecoder("utf-8"), "backslashreplace")


class Piece(NamedTuple):
    end: int
    text: str = ""
    file: str = ""


class LogWriter:
    """Turns a process's bytes into masked text, and hands it on often enough to be watched live."""

    def __init__(self, project_id: int, size: int, masker: Masker, save: Callable[[Piece], bool]) -> None:
        self._project_id, self._masker, self._save = project_id, masker, save
        self._size = size
        self._decoder = Decoder()
        self._pending: list[str] = []
        self._pending_size = 0
        self._flushed_at = time.monotonic()
        self.is_full = False
        self._mid_line = False

    def write(self, output: bytes) -> None:
        if output and not self.is_full:
            self._add(self._masker.feed(self._decoder.decode(output)))
            if self._size + self._pending_size > LOG_CHARACTERS:
                self.is_full = True
                self.say("The rest of the log is left out.")
        overdue = self._pending_size and time.monotonic() - self._flushed_at > _FLUSH_SECONDS
        if overdue or self._pending_size >= _IN_A_FILE:
            self._flushed_at = time.monotonic()
            if self._save(self._piece()):  # Otherwise the text stays, to go with the next piece.
                self._size += self._pending_size
                self._pending, self._pending_size = [], 0

    def say(self, line: str) -> None:
        """A line of our own."""
        self._drain()
        self._add(("\n" if self._mid_line else "") + f"*** {self._masker.mask(line)}\n")

    def finish(self) -> Piece:
        """The rest, to be stored with the outcome."""
        self._drain()
        return self._piece()

    def _drain(self) -> None:
        self._add(self._masker.feed(self._decoder.decode(b"", final=True)) + self._masker.finish())

    def _add(self, text: str) -> None:
        if text:
            self._pending.append(text := text.replace("\0", "\\x00"))
            self._pending_size += len(text)
            self._mid_line = not text.endswith("\n")

    def _piece(self) -> Piece:
        text, end = "".join(self._pending), self._size + self._pending_size
        if len(text) <= IN_A_ROW:
            return Piece(end, text)
        packed = ContentFile(gzip.compress(text.encode(), compresslevel=1))
        try:
            return Piece(end, file=default_storage.save(f"{self._project_id}/logs/{uuid4().hex}.gz", packed))
        except StorageError:  # A row can hold it too, and the task goes on.
            return Piece(end, text)


def text_of(chunk: LogChunk) -> str:
    if not chunk.file:
        return chunk.text
    with default_storage.open(chunk.file) as file:
        return gzip.decompress(file.read()).decode()


class Log:
    def __init__(self, instance: TaskInstance, try_number: int) -> None:
        self._chunks: QuerySet[LogChunk] = LogChunk.objects.filter(instance=instance, try_number=try_number)

    def size(self) -> int:
        return self._chunks.aggregate(size=Max("end"))["size"] or 0

    def pieces(self, start: int = 0) -> Iterator[str]:
        """The text from `start` on, a little at a time."""
        while chunks := list(self._chunks.filter(end__gt=start).order_by("end")[:100]):
            for chunk in chunks:
                text = text_of(chunk)
                yield text[max(0, len(text) - (chunk.end - start)) :]
                start = chunk.end

    def read(self, start: int, limit: int) -> str:
        text = []
        for piece in self.pieces(start):
            text.append(piece[:limit])
            if (limit := limit - len(piece)) <= 0:
                break
        return "".join(text)
