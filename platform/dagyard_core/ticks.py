"""The instants that a cron expression or a fixed step picks out. All of them are in UTC."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from croniter import croniter
from dateutil.relativedelta import relativedelta, weekday

from dagyard_core.spec import Span

UTC = timezone.utc
PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_INSTANT = timedelta(microseconds=1)
_AROUND_A_CLOCK_CHANGE = timedelta(hours=3)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Ticks(Protocol):
    def after(self, moment: datetime) -> datetime: ...
    def before(self, moment: datetime) -> datetime: ...
    def ceil(self, moment: datetime) -> datetime: ...
    def floor(self, moment: datetime) -> datetime: ...
    def last_boundary(self, now: datetime, anchor: datetime) -> datetime:
        """Where the newest whole interval ends."""


def zone(name: str | int) -> tzinfo:
    return ZoneInfo(name) if isinstance(name, str) else timezone(timedelta(seconds=name))


def delta(span: Span) -> timedelta | relativedelta:
    if span.calendar is None:
        return timedelta(seconds=span.seconds)
    day = span.calendar.get("weekday")
    fields: dict[str, Any] = span.calendar | {"weekday": weekday(*day) if day else None}
    return relativedelta(**fields)


class Cron:
    """A cron expression on the wall clock of a time zone.

    One that names its hours fires once for each of them when the clocks change: a missing time moves forward by the
    change, and a repeated one fires the second time. One that fires every hour follows real time.
    """

    def __init__(self, expression: str, tz: tzinfo) -> None:
        self._tz = tz
        try:
            self._cron = croniter(PRESETS.get(expression, expression), _EPOCH.replace(year=2000, tzinfo=None))
            self._cron.get_next()
        except ValueError as error:
            raise ValueError(f"{expression!r} is not a cron expression that can fire: {error}") from None
        self._hourly = self._cron.expanded[1] == ["*"]

    def after(self, moment: datetime) -> datetime:
        return self._nearest(moment, 1)

    def before(self, moment: datetime) -> datetime:
        return self._nearest(moment, -1)

    def ceil(self, moment: datetime) -> datetime:
        return self.after(moment - _INSTANT)

    def floor(self, moment: datetime) -> datetime:
        return self.before(moment + _INSTANT)

    def last_boundary(self, now: datetime, anchor: datetime) -> datetime:
        return self.floor(now)

    def _nearest(self, moment: datetime, direction: int) -> datetime:
        # Near a clock change, order on the wall is not order in time, so look that much further on both sides.
        wall = moment.astimezone(self._tz).replace(tzinfo=None, microsecond=0)
        wall -= direction * (self._change_near(moment) + timedelta(seconds=1))
        step = self._cron.get_next if direction > 0 else self._cron.get_prev
        found: list[datetime] = []
        horizon = None
        while horizon is None or direction * (horizon - wall) > timedelta():
            self._cron.set_current(wall)  # A project may pin a croniter whose steps take no start.
            wall = step(datetime)
            found += [tick for tick in self._instants(wall) if direction * (tick - moment) > timedelta()]
            if found and horizon is None:
                horizon = wall + direction * self._change_near(found[0])
        return min(found) if direction > 0 else max(found)

    def _instants(self, wall: datetime) -> list[datetime]:
        first, second = (wall.replace(tzinfo=self._tz, fold=fold).astimezone(UTC) for fold in (0, 1))
        if not self._hourly:
            return [max(first, second)]
        return [first, second] if first <= second else []

    def _change_near(self, moment: datetime) -> timedelta:
        early, late = ((moment + side * _AROUND_A_CLOCK_CHANGE).astimezone(self._tz) for side in (-1, 1))
        return abs((late.utcoffset() or timedelta()) - (early.utcoffset() or timedelta()))


class Every:
    """A fixed step from wherever the last run was."""

    def __init__(self, step: timedelta | relativedelta) -> None:
        if _EPOCH + step <= _EPOCH:
            raise ValueError(f"A schedule must step forward, and {step} does not.")
        self._step = step

    def after(self, moment: datetime) -> datetime:
        return moment.astimezone(UTC) + self._step

    def before(self, moment: datetime) -> datetime:
        return moment.astimezone(UTC) - self._step

    def ceil(self, moment: datetime) -> datetime:
        return moment

    def floor(self, moment: datetime) -> datetime:
        return moment

    def last_boundary(self, now: datetime, anchor: datetime) -> datetime:
        if isinstance(self._step, relativedelta) and (self._step.months or self._step.years):
            while anchor < (following := self.after(anchor)) <= now:
                anchor = following
            return anchor
        return now - (now - _EPOCH) % (self.after(_EPOCH) - _EPOCH)
