from __future__ import annotations

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any

from airflow import settings
from airflow.configuration import conf
from airflow.exceptions import AirflowException, AirflowSkipException, ExternalDagFailedError
from airflow.models.dagmodel import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.query import Query
from airflow.models.taskinstance import TaskInstance
from airflow.operators.empty import EmptyOperator
from airflow.sensors.base import BaseSensorOperator
from airflow.utils.operator_helpers import determine_kwargs
from airflow.utils.timezone import convert_to_utc
from dagyard_core.wire import MARKS_KEY
from dagyard_runner import host


class ExternalTaskSensor(BaseSensorOperator):
    """Waits for another DAG's run of some logical dates, or for some of its tasks."""

    template_fields = ("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id")

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Collection[str] | None = None,
        skipped_states: Collection[str] | None = None,
        failed_states: Collection[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool = conf.obeyed("operators", "default_deferrable"),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if sum(map(bool, (external_task_id, external_task_ids, external_task_group_id))) > 1:
            raise ValueError("Give only one of external_task_id, external_task_ids and external_task_group_id.")
        if execution_delta is not None and execution_date_fn:
            raise ValueError("Give only one of execution_delta and execution_date_fn.")
        self.external_dag_id, self.external_task_group_id = external_dag_id, external_task_group_id
        self.external_task_id, self.external_task_ids = external_task_id, external_task_ids
        self.allowed_states = list(allowed_states or ["success"])
        self.skipped_states, self.failed_states = list(skipped_states or ()), list(failed_states or ())
        self.execution_delta, self.execution_date_fn = execution_delta, execution_date_fn
        self.check_existence, self.deferrable = check_existence, deferrable
        if deferrable:
            self.mode, self.poke_interval = "reschedule", poll_interval or 2

    def _dates(self, context: Any) -> list[datetime]:
        date = context.get("logical_date") or context["dag_run"].run_after
        if not self.execution_date_fn:
            return [date - (self.execution_delta or timedelta())]
        dates = self.execution_date_fn(date, **determine_kwargs(self.execution_date_fn, [date], context))
        return dates if isinstance(dates, list) else [dates]

    def _task_ids(self) -> list[str]:
        named = [self.external_task_id] if self.external_task_id else list(self.external_task_ids or ())
        if not (self.external_task_group_id or self.check_existence):
            return named
        if self.check_existence and not DagModel.get_dagmodel(self.external_dag_id):
            raise AirflowException(f"The project has no DAG {self.external_dag_id}.")
        group = self.external_task_group_id
        present: list[str] = host.ask("task_ids", dag_id=self.external_dag_id, group=group)
        is_checked = self.check_existence or settings.DIALECT == 3
        if is_checked and (missing := [group] * (bool(group) and not present) + list({*named} - {*present})):
            raise AirflowException(f"The DAG {self.external_dag_id} has no {', '.join(map(str, missing))}.")
        return present if group else named

    def poke(self, context: Any) -> bool:
        dates, task_ids = self._dates(context), self._task_ids()
        self.log.info("Looking at %s %s for %s", self.external_dag_id, task_ids or "", ", ".join(map(str, dates)))
        of_tasks = bool(task_ids or self.external_task_group_id)
        query = Query(TaskInstance).among(task_id=task_ids) if of_tasks else Query(DagRun)
        found = [
            each for each in query.among(dag_id=self.external_dag_id, logical_date=dates) if each.state != "removed"
        ]
        if any(each.state in self.failed_states for each in found):
            raise (AirflowSkipException if self.soft_fail else ExternalDagFailedError)(
                f"{self.external_dag_id} has failed."
            )
        if any(each.state in self.skipped_states for each in found):
            raise AirflowSkipException(f"{self.external_dag_id} was skipped.")
        present = {(each.logical_date, each.task_id if of_tasks else None) for each in found}
        return len(present) == len(set(dates)) * (len(task_ids) or 1) and all(
            each.state in self.allowed_states for each in found
        )


class ExternalTaskMarker(EmptyOperator):
    """Under Airflow 2's rules, clearing it with `include_subdags` also clears a task of another DAG."""

    template_fields = ("external_dag_id", "external_task_id", "logical_date")

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        execution_date: Any = None,
        logical_date: Any = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id, self.external_task_id = external_dag_id, external_task_id
        self.logical_date = execution_date or logical_date

    def execute(self, context: Any) -> None:
        if settings.DIALECT == 2:
            date = convert_to_utc(self.logical_date or context["logical_date"])
            context["ti"].xcom_push(MARKS_KEY, [self.external_dag_id, self.external_task_id, date.isoformat()])
