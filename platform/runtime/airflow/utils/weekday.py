from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def validate_week_day(cls, week_day: Any) -> set[int]:
        days = week_day if isinstance(week_day, Iterable) and not isinstance(week_day, str) else [week_day]
        try:
            return {cls[day.upper()] if isinstance(day, str) else cls(day) for day in days}
        except KeyError as error:
            raise ValueError(f"{error} is not a day of the week.") from None
