"""Airflow's own timetables. Each only describes itself; `dagyard_core.timetables` holds the rules."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import pendulum
from dateutil.relativedelta import relativedelta
from pendulum import DateTime

from airflow import settings
from airflow.assets import BaseAsset, as_condition
from airflow.configuration import conf
from airflow.exceptions import AirflowTimetableInvalid
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.utils.timezone import coerce_datetime, convert_to_utc, utcnow, zone_name
from dagyard_core import timetables as rules
from dagyard_core.spec import ScheduleSpec, Span
from dagyard_core.ticks import PRESETS, UTC, Ticks

Delta = timedelta | relativedelta


def _span(delta: Delta) -> Span:
    if isinstance(delta, timedelta):
        return Span(delta.total_seconds())
    fields = {name: value for name, value in vars(delta).items() if value is not None and not name.startswith("_")}
    return Span(calendar=fields | {"weekday": delta.weekday and [delta.weekday.weekday, delta.weekday.n]})


def _plain(moment: datetime) -> datetime:
    """pendulum's arithmetic and equality differ from the standard library's, which the rules are written for."""
    return datetime(*convert_to_utc(moment).timetuple()[:6], moment.microsecond, tzinfo=UTC)


def _interval(interval: rules.Interval) -> DataInterval:
    return DataInterval(convert_to_utc(interval.start), convert_to_utc(interval.end))


class _Described(Timetable):
    spec = ScheduleSpec()

    @functools.cached_property
    def _rule(self) -> rules.Timetable:
        return rules.build(self.spec)

    @property
    def summary(self) -> str:
        return self.spec.summary

    def validate(self) -> None:
        try:
            _ = self._rule
        except ValueError as error:
            raise AirflowTimetableInvalid(str(error)) from None

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        return _interval(self._rule.manual_interval(_plain(run_after)))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = rules.Interval(*map(_plain, last_automated_data_interval)) if last_automated_data_interval else None
        earliest, latest, catchup = restriction
        window = rules.Window(earliest and _plain(earliest), latest and _plain(latest), catchup)
        slot = self._rule.following(last, window, _plain(utcnow()))
        return DagRunInfo(convert_to_utc(slot.run_after), _interval(slot.interval)) if slot else None


class _Ticking(_Described):
    """Timetables derived from Airflow's call these private methods."""

    @functools.cached_property
    def _ticks(self) -> Ticks:
        return rules.series(self.spec)[0]

    def _get_next(self, current: datetime) -> DateTime:
        return convert_to_utc(self._ticks.after(_plain(current)))

    def _get_prev(self, current: datetime) -> DateTime:
        return convert_to_utc(self._ticks.before(_plain(current)))

    def _align_to_next(self, current: datetime) -> DateTime:
        return convert_to_utc(self._ticks.ceil(_plain(current)))

    def _align_to_prev(self, current: datetime) -> DateTime:
        return convert_to_utc(self._ticks.floor(_plain(current)))

    def _use_crons(self, kind: Any, crons: Iterable[str], timezone: Any, **more: Any) -> None:
        expressions = tuple(PRESETS.get(cron.strip(), cron) for cron in crons)
        self._expression, self._timezone = expressions[0], pendulum.timezone(zone_name(timezone))
        self.spec = ScheduleSpec(kind, ", ".join(expressions), crons=expressions, timezone=zone_name(timezone), **more)


class NullTimetable(_Described):
    periodic = can_be_scheduled = False


class OnceTimetable(_Described):
    periodic = False
    spec = ScheduleSpec("once", "@once", run_immediately=settings.DIALECT == 3)


class ContinuousTimetable(_Described):
    active_runs_limit = 1
    spec = ScheduleSpec("continuous", "@continuous")


class CronDataIntervalTimetable(_Ticking):
    def __init__(self, cron: str, timezone: Any) -> None:
        self._use_crons("interval", [cron], timezone)


class DeltaDataIntervalTimetable(_Ticking):
    def __init__(self, delta: Delta) -> None:
        self._delta = delta
        self.spec = ScheduleSpec("interval", str(delta), delta=_span(delta))


class MultipleCronTriggerTimetable(_Ticking):
    def __init__(
        self, *crons: str, timezone: Any, interval: Delta = timedelta(), run_immediately: bool | timedelta = False
    ) -> None:
        if not crons:
            raise ValueError("MultipleCronTriggerTimetable needs at least one cron expression.")
        self._interval = interval
        at_once = run_immediately.total_seconds() if isinstance(run_immediately, timedelta) else bool(run_immediately)
        self._use_crons("trigger", crons, timezone, interval=_span(interval), run_immediately=at_once)


class CronTriggerTimetable(MultipleCronTriggerTimetable):
    def __init__(self, cron: str, **options: Any) -> None:
        super().__init__(cron, **options)


class DeltaTriggerTimetable(_Ticking):
    def __init__(self, delta: Delta, *, interval: Delta = timedelta()) -> None:
        self._delta, self._interval = delta, interval
        self.spec = ScheduleSpec("trigger", str(delta), delta=_span(delta), interval=_span(interval))


class EventsTimetable(_Described):
    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted(event_dates)
        events = tuple(_plain(coerce_datetime(event)) for event in self.event_dates)
        summary = description or f"{len(events)} events"
        self.spec = ScheduleSpec("events", summary, events=events, restrict_to_events=restrict_to_events)


class AssetTriggeredTimetable(NullTimetable):
    assets_role = "trigger"

    def __init__(self, assets: Any, *, batch_asset_events: bool | None = None) -> None:
        self.asset_condition, self.batch_asset_events = as_condition(assets), batch_asset_events
        self.spec = ScheduleSpec(summary="on assets")


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    def __init__(self, *, timetable: Timetable, assets: Any = None, datasets: Any = None, **options: Any) -> None:
        super().__init__(assets or datasets, **options)
        self.timetable = timetable
        self.spec = replace(schedule_spec(timetable), summary=f"{timetable.summary}, or on assets")

    def validate(self) -> None:
        self.timetable.validate()

    def infer_manual_data_interval(self, **arguments: Any) -> DataInterval:
        return self.timetable.infer_manual_data_interval(**arguments)

    def next_dagrun_info(self, **arguments: Any) -> DagRunInfo | None:
        return self.timetable.next_dagrun_info(**arguments)


class AssetAndTimeSchedule(AssetOrTimeSchedule):
    assets_role = "gate"

    def __init__(self, *, timetable: Timetable, assets: Any) -> None:
        super().__init__(timetable=timetable, assets=assets)
        self.spec = replace(self.spec, summary=f"{timetable.summary}, once its assets are updated")


DatasetTriggeredTimetable, DatasetOrTimeSchedule = AssetTriggeredTimetable, AssetOrTimeSchedule


def timetable_for(schedule: Any, timezone: Any) -> Timetable:
    """The timetable that a DAG's `schedule` stands for in the project's dialect."""
    made: Timetable
    if isinstance(schedule, Timetable):
        made = schedule
    elif schedule is None:
        made = NullTimetable()
    elif isinstance(schedule, BaseAsset | list | tuple | set):
        made = AssetTriggeredTimetable(schedule) if schedule else NullTimetable()
    elif schedule in ("@once", "@continuous"):
        made = OnceTimetable() if schedule == "@once" else ContinuousTimetable()
    elif isinstance(schedule, str):
        has_intervals = conf.obeyed("scheduler", "create_cron_data_intervals")
        made = (CronDataIntervalTimetable if has_intervals else CronTriggerTimetable)(schedule, timezone=timezone)
    elif isinstance(schedule, Delta):
        has_intervals = conf.obeyed("scheduler", "create_delta_data_intervals")
        made = (DeltaDataIntervalTimetable if has_intervals else DeltaTriggerTimetable)(schedule)
    else:
        raise ValueError(f"The schedule {schedule!r} is not a cron expression, a timedelta, a timetable or None.")
    return made


def schedule_spec(timetable: Timetable) -> ScheduleSpec:
    if isinstance(timetable, _Described) and type(timetable).__module__.startswith(__package__):
        return timetable.spec
    return ScheduleSpec("custom", str(timetable.summary))


def neighbour(timetable: Timetable, moment: datetime, *, later: bool) -> DateTime | None:
    if not isinstance(timetable, _Ticking):
        return None
    return timetable._get_next(moment) if later else timetable._get_prev(moment)


class AsRule(rules.Timetable):
    """Any timetable, a user's included, in the form that the planner takes."""

    def __init__(self, timetable: Timetable) -> None:
        self._timetable = timetable

    def following(self, last: rules.Interval | None, window: rules.Window, now: datetime) -> rules.Slot | None:
        restriction = TimeRestriction(convert_to_utc(window.earliest), convert_to_utc(window.latest), window.catchup)
        info = self._timetable.next_dagrun_info(
            last_automated_data_interval=_interval(last) if last else None, restriction=restriction
        )
        if info is None:
            return None
        slot = rules.Slot(_plain(info.run_after), rules.Interval(*map(_plain, info.data_interval)))
        if last and slot.interval.start <= last.start:
            raise AirflowTimetableInvalid(f"The timetable's run after {last.start} is at {slot.interval.start}.")
        return slot

    def manual_interval(self, moment: datetime) -> rules.Interval:
        return rules.Interval(
            *map(_plain, self._timetable.infer_manual_data_interval(run_after=convert_to_utc(moment)))
        )
