from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

from airflow.utils import timezone
from dagyard_core.ticks import PRESETS as cron_presets
from dagyard_core.ticks import UTC, Cron, Every

# Old DAGs import `datetime` and `timedelta` from here too.
__all__ = ["cron_presets", "date_range", "datetime", "days_ago", "parse_execution_date", "timedelta"]


def days_ago(n: int, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    return datetime.now(timezone.TIMEZONE).replace(
        hour=hour, minute=minute, second=second, microsecond=microsecond
    ) - timedelta(n)


def date_range(
    start_date: datetime, end_date: datetime | None = None, num: int | None = None, delta: Any = None
) -> list[datetime]:
    """From the start to the end, or `num` of them, which go back in time if it is negative."""
    if end_date and num:
        raise ValueError("Give date_range() either end_date or num.")
    if not delta:
        return []
    zone = start_date.tzinfo or timezone.utc
    ticks = Cron(delta, zone) if isinstance(delta, str) else Every(abs(delta))
    moment, last = (timezone.coerce_datetime(each) for each in (start_date, end_date or timezone.utcnow()))
    found: list[datetime] = []
    while len(found) < abs(num) if num else moment <= last:
        found.append(moment)
        plain = datetime.fromtimestamp(moment.timestamp(), UTC)
        moment = timezone.coerce_datetime((ticks.before if num and num < 0 else ticks.after)(plain).astimezone(zone))
    return sorted(found)


def parse_execution_date(text: str) -> datetime:
    return timezone.parse(text)
