"""Calling a DAG's `sla_miss_callback`, or that of one of its deadlines."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from airflow.models.dag import DAG
from airflow.models.dagrun import DagRun
from airflow.utils.helpers import as_list
from airflow.utils.timezone import from_iso
from dagyard_runner import callbacks


def _lines(rows: list[Any]) -> str:
    return "\n".join(f"{row.task_id} on {row.execution_date.isoformat()}" for row in rows)


def call_for_slas(dag: DAG, run: DagRun, misses: list[dict[str, Any]]) -> None:
    slas = [
        SimpleNamespace(
            dag_id=dag.dag_id,
            task_id=miss["task_id"],
            execution_date=from_iso(miss["date"]),
            timestamp=from_iso(miss["due_at"]),
            description=None,
            email_sent=False,
            notification_sent=False,
        )
        for miss in misses
    ]
    late = {sla.task_id for sla in slas} & dag.task_dict.keys()
    holding_up = late | dag.relatives(late, upstream=True)
    instances = [
        each
        for each in run.get_task_instances()
        if each.task_id in holding_up and each.state not in ("success", "skipped")
    ]
    for instance in instances:
        instance.attach(dag.get_task(instance.task_id)).execution_date = run.logical_date or run.run_after
    callbacks.call(as_list(dag.sla_miss_callback), dag, _lines(slas), _lines(instances), slas, instances)


def call_for_deadline(dag: DAG, run: dict[str, Any], index: int, due_at: str) -> None:
    deadline = {"id": f"{run['id']}-{index}", "deadline_time": from_iso(due_at)}
    context = {"dag_run": run | {"dag_run_id": run["run_id"]}, "deadline": deadline, "dag": dag}
    callbacks.call([each.callback for each in as_list(dag.deadline)[index : index + 1]], context)
