"""Mappers of keys that are times."""

from __future__ import annotations

from datetime import datetime
from typing import Any, ClassVar

import pendulum

from airflow.partition_mappers import window as windows
from airflow.partition_mappers.base import PartitionMapper
from airflow.utils.timezone import coerce_datetime, make_naive


class _StartOf(PartitionMapper):
    unit: ClassVar[str]
    output_format: str

    def __init__(
        self,
        *,
        timezone: Any = "UTC",
        input_format: str = "%Y-%m-%dT%H:%M:%S",
        output_format: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.input_format, self.output_format = input_format, output_format or self.output_format
        self._timezone = pendulum.timezone(timezone) if isinstance(timezone, str) else timezone

    def _local(self, moment: datetime) -> pendulum.DateTime:
        return coerce_datetime(moment, self._timezone).in_timezone(self._timezone)

    def normalize(self, moment: datetime) -> pendulum.DateTime:
        return self._local(moment).start_of(self.unit)

    def format(self, decoded: datetime) -> str:
        return decoded.strftime(self.output_format).replace("{quarter}", str((decoded.month + 2) // 3))

    def to_downstream(self, key: str) -> str:
        return self.format(self.normalize(datetime.strptime(key, self.input_format)))

    def _parse(self, key: str) -> datetime:
        return datetime.strptime(key, self.output_format)

    def to_partition_date(self, downstream_key: str) -> datetime:
        return self.normalize(self._parse(downstream_key))

    def decode_downstream(self, downstream_key: str) -> datetime:
        return make_naive(self.to_partition_date(downstream_key), self._timezone)

    def encode_upstream(self, decoded: datetime) -> str:
        return self._local(decoded).strftime(self.input_format)


class StartOfHourMapper(_StartOf):
    unit, output_format = "hour", "%Y-%m-%dT%H"


class StartOfDayMapper(_StartOf):
    unit, output_format = "day", "%Y-%m-%d"


class StartOfWeekMapper(_StartOf):
    unit, output_format = "week", "%Y-%m-%d (W%V)"

    def _parse(self, key: str) -> datetime:
        # strptime refuses an ISO week beside a calendar year, and passes over %W when it has the day.
        return datetime.strptime(key, self.output_format.replace("%V", "%W"))


class StartOfMonthMapper(_StartOf):
    unit, output_format = "month", "%Y-%m"


class StartOfQuarterMapper(_StartOf):
    output_format = "%Y-Q{quarter}"

    def normalize(self, moment: datetime) -> pendulum.DateTime:
        return self._local(moment).first_of("quarter")

    def _parse(self, key: str) -> datetime:
        read = datetime.strptime(key, self.output_format.replace("{quarter}", "%d"))
        return read.replace(month=3 * read.day, day=1) if "{quarter}" in self.output_format else read


class StartOfYearMapper(_StartOf):
    unit, output_format = "year", "%Y"


_FINER: dict[type, type[_StartOf]] = {
    windows.DayWindow: StartOfHourMapper,
    windows.WeekWindow: StartOfDayMapper,
    windows.MonthWindow: StartOfDayMapper,
    windows.QuarterWindow: StartOfMonthMapper,
    windows.YearWindow: StartOfMonthMapper,
}


class FanOutMapper(PartitionMapper):
    """One partition into all those of its window."""

    def __init__(
        self,
        *,
        upstream_mapper: PartitionMapper,
        window: windows.Window,
        downstream_mapper: PartitionMapper | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not downstream_mapper and type(window) not in _FINER:
            raise ValueError(f"A FanOutMapper over a {type(window).__name__} needs a downstream_mapper.")
        self.upstream_mapper, self.window = upstream_mapper, window
        self.downstream_mapper = downstream_mapper or _FINER[type(window)]()

    def to_downstream(self, key: str) -> list[str]:
        (whole,) = self.upstream_mapper.keys_for(key)
        members = self.window.to_upstream(self.upstream_mapper.decode_downstream(whole))
        return [self.downstream_mapper.format(member) for member in members]

    def to_partition_date(self, downstream_key: str) -> datetime | None:
        return self.downstream_mapper.to_partition_date(downstream_key)
