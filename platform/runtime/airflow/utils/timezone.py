"""Dates with time zones. A date without one is in the project's default zone."""

from __future__ import annotations

import datetime as dt
from typing import Any, overload

import pendulum

from airflow.settings import TIMEZONE

utc = pendulum.UTC


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def is_localized(value: dt.datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: dt.datetime) -> bool:
    return value.utcoffset() is None


def make_aware(value: dt.datetime, timezone: Any = None) -> dt.datetime:
    if is_localized(value):
        raise ValueError(f"make_aware needs a date with no time zone, not {value}.")
    return value.replace(tzinfo=timezone or TIMEZONE, fold=1)


def make_naive(value: dt.datetime, timezone: Any = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"make_naive needs a date with a time zone, not {value}.")
    local = value.astimezone(timezone or TIMEZONE)
    return dt.datetime.combine(local.date(), local.time())


def datetime(*args: Any, **kwargs: Any) -> dt.datetime:
    kwargs.setdefault("tzinfo", TIMEZONE)
    return dt.datetime(*args, **kwargs)


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> pendulum.DateTime:
    parsed = pendulum.parse(string, tz=timezone or TIMEZONE, strict=strict)
    if not isinstance(parsed, pendulum.DateTime):
        raise ValueError(f"{string!r} is not a date and time.")
    return parsed


def parse_timezone(name: str | int) -> Any:
    return pendulum.timezone(name)


@overload
def coerce_datetime(value: None, tz: Any = None) -> None: ...
@overload
def coerce_datetime(value: dt.datetime | str, tz: Any = None) -> pendulum.DateTime: ...
def coerce_datetime(value: dt.datetime | str | None, tz: Any = None) -> pendulum.DateTime | None:
    if value is None or (isinstance(value, pendulum.DateTime) and value.tzinfo):
        return value
    if isinstance(value, str):
        return parse(value, tz)
    if not isinstance(value, dt.datetime):
        raise TypeError(f"{value!r} is a {type(value).__name__}, where a datetime is needed.")
    return pendulum.instance(value, tz=tz or TIMEZONE)


@overload
def convert_to_utc(value: None) -> None: ...
@overload
def convert_to_utc(value: dt.datetime | str) -> pendulum.DateTime: ...
def convert_to_utc(value: dt.datetime | str | None) -> pendulum.DateTime | None:
    if isinstance(value, str):
        value = parse(value)
    if value is None or (isinstance(value, pendulum.DateTime) and value.tzinfo is utc):
        return value
    return coerce_datetime(value).in_timezone(utc)


def from_iso(text: str | None) -> pendulum.DateTime | None:
    """For the host's dates, which are all in UTC. It costs a fraction of `parse`, and every task does several."""
    if text is None:
        return None
    moment = dt.datetime.fromisoformat(text)
    return pendulum.DateTime(*moment.timetuple()[:6], moment.microsecond, tzinfo=utc)


def from_timestamp(timestamp: float, tz: Any = utc) -> pendulum.DateTime:
    return pendulum.from_timestamp(timestamp, tz)


def zone_name(zone: str | int | dt.tzinfo) -> str | int:
    """Its name, or if it has none its seconds east of UTC."""
    made: Any = pendulum.timezone(zone) if isinstance(zone, str | int) else zone
    name = getattr(made, "name", "")  # pendulum 2's, which a fixed offset has too.
    named = getattr(made, "key", None) or getattr(made, "zone", None) or (name[:1].isalpha() and name)
    return named or int(made.utcoffset(None).total_seconds())
