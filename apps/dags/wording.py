from __future__ import annotations

import functools
from contextlib import suppress
from datetime import timedelta

from dagyard_core.spec import ScheduleSpec


def span(delta: timedelta) -> str:
    minutes, seconds = divmod(max(0, round(delta.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    counts = (days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")
    return " ".join([f"{count} {unit}" for count, unit in counts if count][:2]) or "under 1 s"


@functools.lru_cache(maxsize=1024)
def _cron(expression: str) -> str:
    import cron_descriptor

    fields = expression.split()
    # With six fields, or with both kinds of day, it would read the expression otherwise than the scheduler does.
    if len(fields) == 5 and "*" in (fields[2], fields[4]):
        with suppress(Exception):
            options = cron_descriptor.Options()
            options.use_24hour_time_format, options.locale_code = True, "en_US"
            words = str(cron_descriptor.get_description(expression, options))
            return words + " every day" * (fields[2:] == ["*"] * 3 and words.startswith("At") and ":" in words)
    return expression


def in_words(schedule: ScheduleSpec) -> str:
    suffix = "".join(schedule.summary.rpartition(", ")[1:]) if "assets" in schedule.summary.rpartition(", ")[2] else ""
    if schedule.crons:
        words = "; ".join(map(_cron, schedule.crons))
        return words + f" ({schedule.timezone})" * (":" in words) + suffix
    if schedule.delta and not schedule.delta.calendar:
        return f"Every {span(timedelta(seconds=schedule.delta.seconds))}{suffix}"
    by_kind = {"once": "Once", "continuous": "As soon as the last run ends"}
    return by_kind.get(schedule.kind) or schedule.summary[:1].upper() + schedule.summary[1:] or "When triggered"
