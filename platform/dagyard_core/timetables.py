"""When a DAG runs, and which data interval each run covers."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from dagyard_core import limits
from dagyard_core.spec import ScheduleSpec
from dagyard_core.ticks import Cron, Every, Ticks, delta, zone


class Interval(NamedTuple):
    start: datetime
    end: datetime


class Slot(NamedTuple):
    """A scheduled run. Its logical date is the start of its interval."""

    run_after: datetime
    interval: Interval


class Window(NamedTuple):
    earliest: datetime | None
    latest: datetime | None
    catchup: bool

    def allows(self, moment: datetime) -> bool:
        return self.latest is None or moment <= self.latest


def _slot(start: datetime, end: datetime) -> Slot:
    return Slot(end, Interval(start, end))


class Timetable:
    """Never runs by itself. The others build on it."""

    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        return None

    def manual_interval(self, moment: datetime) -> Interval:
        return Interval(moment, moment)


class Once(Timetable):
    def __init__(self, spec: ScheduleSpec) -> None:
        self._needs_no_start = spec.run_immediately

    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        moment = window.earliest or (now if self._needs_no_start else None)
        return _slot(moment, moment) if last is None and moment and window.allows(moment) else None


class Continuous(Timetable):
    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        start = last.end if last else window.earliest or now
        end = max(start, now)
        return _slot(start, end) if window.allows(end) else None


class Intervals(Timetable):
    """Each run covers the time from one tick to the next, and starts when that has passed."""

    def __init__(self, ticks: Ticks) -> None:
        self.ticks = ticks

    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        ticks = self.ticks
        bounds = [ticks.ceil(window.earliest)] if window.earliest else []
        if not window.catchup:
            bounds.append(ticks.before(ticks.last_boundary(now, window.earliest or now)))
        if last:
            resume = ticks.floor(last.end)
            # After a change of schedule, the tick before the last run's end may be one that it has covered.
            bounds.append(resume if resume > last.start else ticks.after(last.start))
        if not bounds or not window.allows(start := max(bounds)):
            return None
        return _slot(start, ticks.after(start))

    def manual_interval(self, moment: datetime) -> Interval:
        end = self.ticks.floor(moment)
        return Interval(self.ticks.before(end), end)


class Triggers(Timetable):
    """A run at each tick of one or more series, covering a fixed time before it."""

    def __init__(self, series: list[Ticks], spec: ScheduleSpec) -> None:
        self.series, self._covers, self._run_immediately = series, delta(spec.interval), spec.run_immediately

    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        bounds = []
        if last:
            bounds.append(min(ticks.after(last.end) for ticks in self.series))
        if window.earliest and not (last and window.catchup):
            bounds.append(min(ticks.ceil(window.earliest) for ticks in self.series))
        if not bounds:
            bounds.append(self._first(now))
        if not window.catchup:
            bounds.append(max(ticks.floor(now) for ticks in self.series))
        moment = max(bounds)
        return _slot(moment - self._covers, moment) if window.allows(moment) else None

    def manual_interval(self, moment: datetime) -> Interval:
        return Interval(moment - self._covers, moment)

    def _first(self, now: datetime) -> datetime:
        """With no start date, the tick just passed still runs if it is recent."""
        past, coming = max(ticks.floor(now) for ticks in self.series), min(ticks.ceil(now) for ticks in self.series)
        if self._run_immediately is True:
            return past
        if self._run_immediately is False:
            recent = max((coming - past) / 10, timedelta(minutes=5))
        else:
            recent = timedelta(seconds=self._run_immediately)
        return past if now - past <= recent else coming


class Events(Timetable):
    def __init__(self, spec: ScheduleSpec) -> None:
        self._events, self._restrict = sorted(spec.events), spec.restrict_to_events

    def following(self, last: Interval | None, window: Window, now: datetime) -> Slot | None:
        for event in self._events:
            too_early = (window.earliest and event < window.earliest) or (not window.catchup and event < now)
            if not too_early and (last is None or event > last.end):
                return _slot(event, event) if window.allows(event) else None
        return None

    def manual_interval(self, moment: datetime) -> Interval:
        if self._restrict and self._events:
            moment = max((event for event in self._events if event <= moment), default=self._events[0])
        return Interval(moment, moment)


def series(spec: ScheduleSpec) -> list[Ticks]:
    if spec.delta:
        return [Every(delta(spec.delta))]
    return [Cron(expression, zone(spec.timezone)) for expression in spec.crons]


def build(spec: ScheduleSpec) -> Timetable:
    """Raises ValueError for a schedule that could never fire."""
    match spec.kind:
        case "once":
            return Once(spec)
        case "continuous":
            return Continuous()
        case "events":
            return Events(spec)
        case "interval" | "trigger":
            if not (ticks := series(spec)):
                raise ValueError("The schedule has neither a cron expression nor a step.")
            return Intervals(ticks[0]) if spec.kind == "interval" else Triggers(ticks, spec)
    return Timetable()


class Plan(NamedTuple):
    due: list[Slot]
    upcoming: Slot | None


def plan(
    timetable: Timetable, window: Window, *, last: Interval | None, promised: Slot | None, room: int, now: datetime
) -> Plan:
    """The runs to create now, at most `room` of them, and the one after those.

    `promised` is the `upcoming` of the last plan. Asking again at its time would not always give it: without
    catch-up, an event is in the past as soon as it is due. It holds unless a later run is due as well.
    """
    slot = promised
    if slot and not window.catchup and slot.run_after <= now:
        later = timetable.following(slot.interval, window, now)
        if later and later.run_after <= now:
            slot = None
    slot = slot or timetable.following(last, window, now)
    due: list[Slot] = []
    while slot and slot.run_after <= now and len(due) < room:
        due.append(slot)
        slot = timetable.following(slot.interval, window, now)
    return Plan(due, slot)


def ahead(timetable: Timetable, window: Window, last: Interval | None, count: int, now: datetime) -> list[Slot]:
    """The next few runs, whether or not they are due yet."""
    slots: list[Slot] = []
    while len(slots) < count and (slot := timetable.following(slots[-1].interval if slots else last, window, now)):
        slots.append(slot)
    return slots


def between(timetable: Timetable, first: datetime, last: datetime, now: datetime) -> list[Slot]:
    """The runs whose logical dates lie in a range, and whose time has come."""
    window = Window(first, last, catchup=True)
    slots = plan(timetable, window, last=None, promised=None, room=limits.BACKFILL_DATES + 1, now=now).due
    if len(slots) > limits.BACKFILL_DATES:
        raise ValueError(f"The range holds over {limits.BACKFILL_DATES:,} dates, the limit of one backfill.")
    return slots


def partition(spec: ScheduleSpec, tick: datetime) -> tuple[datetime, str]:
    """The date and the key of the partition that the run at a tick works on."""
    (ticks,) = series(spec)
    for _ in range(abs(spec.run_offset)):
        tick = ticks.after(tick) if spec.run_offset > 0 else ticks.before(tick)
    return tick, tick.astimezone(zone(spec.timezone)).strftime(spec.key_format)
