"""Branches that choose by the date or the time."""

from __future__ import annotations

from datetime import datetime, time, timedelta
from typing import Any

from airflow.exceptions import AirflowException
from airflow.operators.branch import BaseBranchOperator, Choice
from airflow.timetables.base import DataInterval
from airflow.utils import timezone
from airflow.utils.weekday import WeekDay


def moment_of(context: Any, *, logical: bool) -> datetime:
    """The run's date, or the time now in the DAG's zone."""
    if logical:
        date: datetime = context.get("logical_date") or context["dag_run"].run_after
        return date
    return timezone.coerce_datetime(timezone.utcnow()).in_timezone(context["dag"].timezone)


class _EitherOr(BaseBranchOperator):
    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true, self.follow_task_ids_if_false = follow_task_ids_if_true, follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date or use_task_execution_date or use_task_execution_day

    def holds(self, moment: datetime) -> bool:
        raise NotImplementedError

    def choose_branch(self, context: Any) -> Choice:
        holds = self.holds(moment_of(context, logical=self.use_task_logical_date))
        return self.follow_task_ids_if_true if holds else self.follow_task_ids_if_false


class BranchDayOfWeekOperator(_EitherOr):
    def __init__(self, *, week_day: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.week_day, self._days = week_day, WeekDay.validate_week_day(week_day)

    def holds(self, moment: datetime) -> bool:
        return moment.isoweekday() in self._days


class BranchDateTimeOperator(_EitherOr):
    template_fields = ("target_lower", "target_upper")

    def __init__(self, *, target_lower: Any, target_upper: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            raise AirflowException(f"{self.task_id} needs a target_lower, a target_upper or both.")
        self.target_lower, self.target_upper = target_lower, target_upper

    def holds(self, moment: datetime) -> bool:
        lower, upper = (
            timezone.coerce_datetime(
                datetime.combine(moment, each) if isinstance(each, time) else each, self.dag.timezone
            )
            for each in (self.target_lower, self.target_upper)
        )
        if lower and upper and upper < lower and isinstance(self.target_upper, time):
            upper += timedelta(days=1)
        return (lower or moment) <= moment <= (upper or moment)


class LatestOnlyOperator(BaseBranchOperator):
    """Skips its children in a scheduled run whose successor is already due."""

    def choose_branch(self, context: Any) -> Choice:
        run = context["dag_run"]
        interval: DataInterval | None = None if run.external_trigger else run.data_interval
        following = interval and self.dag.next_dagrun_info(interval, restricted=False)
        return [] if following and following.run_after < timezone.utcnow() else sorted(self.downstream_task_ids)
