"""The finer partitions that one partition is made of."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any, ClassVar

from dateutil.relativedelta import relativedelta

from dagyard_core.states import Text


class Window:
    class Direction(Text):
        BACKWARD = "backward"
        FORWARD = "forward"

    def __init__(self, *, direction: Direction = Direction.FORWARD) -> None:
        self.direction = self.Direction(direction)

    def to_upstream(self, decoded_downstream: Any) -> Iterable[Any]:
        raise NotImplementedError(f"{type(self).__name__} has no to_upstream() method.")


class SegmentWindow(Window):
    def __init__(self, segments: Iterable[str]) -> None:
        self._segments = list(segments)

    def to_upstream(self, decoded_downstream: Any) -> Iterable[str]:
        return self._segments


class PeriodWindow(Window):
    """The steps of the period that starts at a moment or, backward, ends with it."""

    period: ClassVar[relativedelta]
    step: ClassVar[relativedelta]

    def to_upstream(self, decoded_downstream: datetime) -> Iterable[datetime]:
        start, end = decoded_downstream, decoded_downstream + self.period
        if self.direction == self.Direction.BACKWARD:
            start, end = start - self.period + self.step, start + self.step
        while start < end:
            yield start
            start += self.step


class HourWindow(PeriodWindow):
    period, step = relativedelta(hours=1), relativedelta(minutes=1)


class DayWindow(PeriodWindow):
    period, step = relativedelta(days=1), relativedelta(hours=1)


class WeekWindow(PeriodWindow):
    period, step = relativedelta(days=7), relativedelta(days=1)


class MonthWindow(PeriodWindow):
    period, step = relativedelta(months=1), relativedelta(days=1)


class QuarterWindow(PeriodWindow):
    period, step = relativedelta(months=3), relativedelta(months=1)


class YearWindow(PeriodWindow):
    period, step = relativedelta(years=1), relativedelta(months=1)
