from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.configuration import conf
from airflow.models.query import Column, Query, Table
from airflow.timetables.base import DataInterval
from airflow.utils.timezone import from_iso
from dagyard_core.states import RunState, RunType

if TYPE_CHECKING:
    from airflow.models.dag import DAG
    from airflow.models.taskinstance import TaskInstance


_COLUMNS = """id dag_id run_id state run_type external_trigger logical_date execution_date run_after start_date end_date
data_interval_start data_interval_end"""


class DagRun(Table, columns=_COLUMNS):
    """A run, as the host described it."""

    creating_job_id = None

    def __init__(self, dag: DAG | None = None, **row: Any) -> None:
        self.dag = dag
        self.dag_id: str = row["dag_id"]
        self.run_id: str = row["run_id"]
        self.run_type, self.state = RunType(row["run_type"]), RunState(row["state"])
        self.external_trigger = self.run_type in (RunType.MANUAL, RunType.OPERATOR_TRIGGERED)
        self.conf: dict[str, Any] = row["conf"]
        self.logical_date = self.execution_date = from_iso(row["logical_date"])
        self.data_interval_start = from_iso(row["data_interval_start"])
        self.data_interval_end = from_iso(row["data_interval_end"])
        self.partition_key, self.partition_date = row["partition_key"], from_iso(row["partition_date"])
        self.id: int = row["id"]
        self.run_after, self.queued_at = from_iso(row["run_after"]), from_iso(row["queued_at"])
        self.start_date, self.end_date = from_iso(row["start_date"]), from_iso(row["end_date"])

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    @property
    def data_interval(self) -> DataInterval | None:
        start, end = self.data_interval_start, self.data_interval_end
        return DataInterval(start, end) if start and end else None

    @property
    def url(self) -> str:
        return f"{conf.get('webserver', 'base_url')}/dags/{quote(self.dag_id)}/runs/{quote(self.run_id, safe='')}"

    @property
    def is_backfill(self) -> bool:
        return self.run_type == RunType.BACKFILL_JOB

    def get_state(self) -> RunState:
        return self.state

    def get_dag(self) -> DAG | None:
        return self.dag

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> DagRun:
        return cls(**row)

    @classmethod
    def find(
        cls,
        dag_id: Any = None,
        run_id: Any = None,
        execution_date: Any = None,
        state: Any = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: Any = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        **since_3: Any,
    ) -> list[DagRun]:
        date = Column(cls, "logical_date")
        query = Query(cls).among(dag_id=dag_id, run_id=run_id, state=state, run_type=run_type)
        query = query.among(external_trigger=external_trigger, logical_date=since_3.get("logical_date", execution_date))
        if start := since_3.get("logical_start_date", execution_start_date):
            query = query.filter(date >= start)
        if end := since_3.get("logical_end_date", execution_end_date):
            query = query.filter(date <= end)
        return query.order_by(date).all()

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        if not self.logical_date:
            return None
        date = Column(DagRun, "logical_date")
        earlier = Query(DagRun).among(dag_id=self.dag_id, state=state).filter(date < self.logical_date)
        found: DagRun | None = earlier.order_by(date.desc()).first()
        return found

    def get_task_instances(self, state: Any = None, session: object = None, **columns: Any) -> list[TaskInstance]:
        from airflow.models.taskinstance import TaskInstance

        return Query(TaskInstance).among(dag_id=self.dag_id, run_id=self.run_id, state=state, **columns).all()

    def get_task_instance(self, task_id: str, session: object = None, *, map_index: int = -1) -> TaskInstance | None:
        return next(iter(self.get_task_instances(task_id=task_id, map_index=map_index)), None)


def last_run(dag_id: str, include_manual: bool) -> DagRun | None:
    runs = Query(DagRun).among(dag_id=dag_id, external_trigger=None if include_manual else False)
    found: DagRun | None = runs.order_by(Column(DagRun, "logical_date").desc()).first()
    return found
