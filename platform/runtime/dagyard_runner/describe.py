"""Turns a DAG object into the data that the server keeps."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from airflow import settings
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import DAG
from airflow.timetables.builtin import schedule_spec
from dagyard_core.graph import Graph
from dagyard_core.spec import DagSpec, TaskSpec, shape
from dagyard_core.trigger_rules import TriggerRule
from dagyard_runner.loader import printable

_NOT_OBEYED_BY_TASKS = (
    "depends_on_past", "wait_for_downstream", "max_active_tis_per_dag", "max_active_tis_per_dagrun", "sla", "email",
    "outlets",
)  # fmt: skip
_NOT_OBEYED_BY_DAGS = (
    "dagrun_timeout", "fail_fast", "on_success_callback", "on_failure_callback", "sla_miss_callback", "deadline",
    "max_consecutive_failed_dag_runs",
)  # fmt: skip


def _seconds(delta: timedelta | None) -> float | None:
    return None if delta is None else delta.total_seconds()


def _utc(moment: datetime | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment.timestamp(), timezone.utc)


def _text(value: object) -> str | None:
    return None if value is None else printable(str(value))


def _task(task: BaseOperator) -> TaskSpec:
    group = task.mapped_group
    return TaskSpec(
        task_id=task.task_id,
        operator=printable(task.operator_name),
        downstream=tuple(sorted(task.downstream_task_ids)),
        trigger_rule=TriggerRule(task.trigger_rule),
        display_name=None if task.task_display_name == task.task_id else _text(task.task_display_name),
        instant=task.does_nothing,
        start_date=_utc(task.start_date),
        end_date=_utc(task.end_date),
        retries=task.retries,
        retry_delay=task.retry_delay.total_seconds(),
        retry_backoff=2 if task.retry_exponential_backoff is True else float(task.retry_exponential_backoff or 1),
        max_retry_delay=_seconds(task.max_retry_delay),
        timeout=_seconds(task.execution_timeout),
        pool=str(task.pool),
        pool_slots=int(task.pool_slots),
        queue=str(task.queue),
        priority_weight=int(task.priority_weight),
        weight_rule=task.weight_rule.value,
        expansion=task.expansion,
        mapped_group=group.group_id if group else None,
    )


def _warnings(dag: DAG) -> Iterator[str]:
    used = [name for name in _NOT_OBEYED_BY_DAGS if getattr(dag, name)]
    used += [name for name in _NOT_OBEYED_BY_TASKS if any(getattr(task, name) for task in dag.tasks)]
    if used:
        yield f"Dagyard accepts but does not yet act on: {', '.join(used)}."


def shape_of(dag: DAG) -> str:
    return shape((task.task_id, task.downstream_task_ids, task.trigger_rule, task.expansion) for task in dag.tasks)


def describe(dag: DAG, *, read_clock: bool = False) -> DagSpec:
    """Raises if the DAG is not valid."""
    dag.timetable.validate()
    window = dag.time_restriction
    schedule = schedule_spec(dag.timetable)
    if dag.catchup and window.earliest is None and schedule.kind != "never" and settings.DIALECT == 3:
        raise ValueError(f"DAG {dag.dag_id!r} has catchup=True, so it needs a start_date.")
    spec = DagSpec(
        dag_id=dag.dag_id,
        tasks=tuple(_task(task) for task in dag.tasks),
        schedule=schedule,
        earliest=_utc(window.earliest),
        latest=_utc(window.latest),
        catchup=bool(dag.catchup),
        reads_clock=read_clock,
        max_active_runs=min(int(dag.max_active_runs), dag.timetable.active_runs_limit or int(dag.max_active_runs)),
        max_active_tasks=int(dag.max_active_tasks),
        paused_at_first=dag.is_paused_upon_creation is not False,
        display_name=None if dag.dag_display_name == dag.dag_id else _text(dag.dag_display_name),
        description=_text(dag.description),
        tags=tuple(sorted(printable(str(tag)) for tag in dag.tags)),
        owners=tuple(sorted({printable(str(task.owner)) for task in dag.tasks})),
        params=json.loads(json.dumps(dag.params.dump(), default=str, skipkeys=True), parse_constant=str),
        warnings=tuple(_warnings(dag)),
    )
    Graph(spec)
    return spec
