from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from airflow.utils.log.logging_mixin import LoggingMixin


@dataclass
class TriggerEvent:
    payload: Any


class StartTriggerArgs(SimpleNamespace):
    """A task that could start in its trigger is executed first all the same, which here costs milliseconds."""


class BaseTrigger(LoggingMixin):
    """What a deferred task waits for. It is rebuilt from `serialize()` in a process that runs many at once."""

    task_instance: Any = None  # The names of the one that waits for it.

    def __init__(self, **kwargs: Any) -> None:
        pass

    def serialize(self) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError(f"{type(self).__name__} has no serialize() method.")

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} has no run() method.")

    async def cleanup(self) -> None:
        pass


BaseEventTrigger = BaseTrigger
