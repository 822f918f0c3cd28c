"""Sensors that wait for a time. A deferrable one is only a row with a due time until then."""

from __future__ import annotations

from datetime import datetime, time, timedelta
from typing import Any

from airflow.configuration import conf
from airflow.operators.calendar import moment_of
from airflow.sensors.base import BaseSensorOperator
from airflow.triggers.temporal import DateTimeTrigger
from airflow.utils import timezone
from airflow.utils.weekday import WeekDay


class _MomentSensor(BaseSensorOperator):
    deferrable = False

    def __init__(
        self,
        *,
        deferrable: bool = conf.obeyed("operators", "default_deferrable"),
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = self.deferrable or deferrable

    def moment(self, context: Any) -> datetime:
        raise NotImplementedError

    def poke(self, context: Any) -> bool:
        self.log.info("Waiting for %s", moment := self.moment(context))
        return timezone.utcnow() >= moment

    def execute(self, context: Any) -> None:
        if not self.deferrable:
            super().execute(context)
        elif not self.poke(context):
            self.defer(
                trigger=DateTimeTrigger(self.moment(context)), method_name="execute_complete", timeout=self.timeout
            )

    def execute_complete(self, context: Any, event: Any = None) -> None:
        pass


class DateTimeSensor(_MomentSensor):
    template_fields = ("target_time",)

    def __init__(self, *, target_time: datetime | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Any) -> datetime:
        return timezone.convert_to_utc(self.target_time)


class TimeDeltaSensor(_MomentSensor):
    """Counts from the end of the run's data interval."""

    def __init__(self, *, delta: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def moment(self, context: Any) -> datetime:
        since: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return since + self.delta


class TimeSensor(_MomentSensor):
    """Waits for a time of the day on which it started, in the DAG's zone."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Any) -> datetime:
        day = context["ti"].first_start_date.in_timezone(self.dag.timezone)
        return timezone.coerce_datetime(datetime.combine(day, self.target_time), self.dag.timezone)


class WaitSensor(_MomentSensor):
    def __init__(self, time_to_wait: timedelta | float, deferrable: bool = True, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, **kwargs)
        self.time_to_wait = time_to_wait if isinstance(time_to_wait, timedelta) else timedelta(minutes=time_to_wait)

    def moment(self, context: Any) -> datetime:
        since: datetime = context["ti"].start_date
        return since + self.time_to_wait


class DateTimeSensorAsync(DateTimeSensor):
    deferrable = True


class TimeDeltaSensorAsync(TimeDeltaSensor):
    deferrable = True


class TimeSensorAsync(TimeSensor):
    deferrable = True


class DayOfWeekSensor(BaseSensorOperator):
    def __init__(
        self, *, week_day: Any, use_task_logical_date: bool = False, use_task_execution_day: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.week_day, self._days = week_day, WeekDay.validate_week_day(week_day)
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day

    def poke(self, context: Any) -> bool:
        return (
            timezone.convert_to_utc(moment_of(context, logical=self.use_task_logical_date)).isoweekday() in self._days
        )
