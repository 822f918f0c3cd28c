from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from airflow.exceptions import DagNotFound, DagRunAlreadyExists
from airflow.models.dagrun import DagRun
from airflow.utils.timezone import convert_to_utc
from dagyard_runner import host


def start_run(
    dag_id: str,
    run_id: str | None,
    conf: dict[str, Any] | str | None,
    logical_date: datetime | str | None,
    *,
    by_operator: bool = False,
    reset: str | None = None,
    note: str | None = None,
    interval: Any = None,
) -> DagRun:
    """If the run exists, `reset` says which of its tasks to clear: `all` or `failed`."""
    values = json.loads(conf) if isinstance(conf, str) else dict(conf or {})
    options = {"by_operator": by_operator, "reset": reset, "note": note, "interval": interval}
    row = host.ask(
        "trigger_dag", dag_id=dag_id, run_id=run_id, conf=values, logical_date=convert_to_utc(logical_date), **options
    )
    if row.get("problem") == "missing":
        raise DagNotFound(f"The project has no DAG {dag_id}.")
    if row.get("problem"):
        raise DagRunAlreadyExists(f"The DAG {dag_id} already has a run with that id or logical date.")
    return DagRun.from_row(row)


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: dict[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    *,
    logical_date: datetime | None = None,
    triggered_by: object = None,
) -> DagRun:
    date = logical_date or execution_date
    return start_run(dag_id, run_id, conf, date.replace(microsecond=0) if date and replace_microseconds else date)
