from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.configuration import conf
from airflow.timetables.base import DataInterval
from airflow.utils.timezone import from_iso
from dagyard_core.states import RunState, RunType
from dagyard_runner import host

if TYPE_CHECKING:
    from airflow.models.dag import DAG


class DagRun:
    """A run, as the host described it."""

    def __init__(self, dag: DAG | None = None, **row: Any) -> None:
        self.dag = dag
        self.dag_id: str = row["dag_id"]
        self.run_id: str = row["run_id"]
        self.run_type, self.state = RunType(row["run_type"]), RunState(row["state"])
        self.conf: dict[str, Any] = row["conf"]
        self.logical_date = self.execution_date = from_iso(row["logical_date"])
        self.data_interval_start = from_iso(row["data_interval_start"])
        self.data_interval_end = from_iso(row["data_interval_end"])
        self.run_after = from_iso(row["run_after"])
        self.start_date, self.end_date = from_iso(row["start_date"]), from_iso(row["end_date"])

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    @property
    def external_trigger(self) -> bool:
        return self.run_type == RunType.MANUAL

    @property
    def data_interval(self) -> DataInterval | None:
        start, end = self.data_interval_start, self.data_interval_end
        return DataInterval(start, end) if start and end else None

    @property
    def url(self) -> str:
        return f"{conf.get('webserver', 'base_url')}/dags/{quote(self.dag_id)}/runs/{quote(self.run_id, safe='')}"

    def get_state(self) -> RunState:
        return self.state

    def get_dag(self) -> DAG | None:
        return self.dag

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        row = host.ask("previous_run", state=state)
        return DagRun(self.dag, **row) if row else None
