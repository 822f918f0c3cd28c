"""A task that defers to one of these is only a row with a due time. `run` is for triggers derived from them."""

from __future__ import annotations

from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from airflow.utils import timezone


class DateTimeTrigger(BaseTrigger):
    def __init__(self, moment: datetime, *, end_from_trigger: bool = False) -> None:
        if timezone.is_naive(moment):
            raise ValueError("A DateTimeTrigger needs a moment with a time zone.")
        self.moment, self.end_from_trigger = timezone.convert_to_utc(moment), end_from_trigger

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DateTimeTrigger", {"moment": self.moment}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        await asyncio.sleep(self.moment.timestamp() - timezone.utcnow().timestamp())
        yield TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(timezone.utcnow() + delta, end_from_trigger=end_from_trigger)
