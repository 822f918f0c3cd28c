from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Any

from airflow.sensors.filesystem import has_file
from airflow.triggers.base import BaseTrigger, TriggerEvent


class _Polling(BaseTrigger):
    """Its attributes are its arguments."""

    poke_interval: float

    def look(self) -> Any:
        raise NotImplementedError

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", dict(vars(self))

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not (found := await asyncio.to_thread(self.look)):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(found)


class FileTrigger(_Polling):
    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5, **_: Any) -> None:
        self.filepath, self.recursive, self.poke_interval = filepath, recursive, poke_interval

    def look(self) -> Any:
        return has_file(self.filepath, self.recursive)


def _consume(path: str) -> bool:
    if found := os.path.isfile(path):
        os.unlink(path)
    return found


class FileDeleteTrigger(_Polling):
    """Waits for a file, and deletes it."""

    def __init__(self, filepath: str, poke_interval: float = 5, **_: Any) -> None:
        self.filepath, self.poke_interval = filepath, poke_interval

    def look(self) -> Any:
        return _consume(self.filepath)


class DirectoryFileDeleteTrigger(_Polling):
    def __init__(self, *, directory: str, filename: str, poke_interval: float = 5) -> None:
        self.directory, self.filename, self.poke_interval = directory, filename, poke_interval

    def look(self) -> Any:
        return _consume(path := os.path.join(self.directory, self.filename)) and {"filepath": path}
