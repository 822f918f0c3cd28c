from __future__ import annotations

from typing import Any

from airflow import settings
from airflow.models.dagrun import DagRun, last_run
from airflow.models.query import Query, Table
from airflow.utils.timezone import from_iso


class DagModel(Table, columns="dag_id is_paused is_active next_dagrun"):
    """A DAG as the server knows it."""

    dag_id: str
    is_paused: bool

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> DagModel:
        made = cls()
        vars(made).update(
            row, fileloc=f"{settings.AIRFLOW_HOME}/{row['file']}", next_dagrun=from_iso(row["next_dagrun"])
        )
        return made

    @classmethod
    def get_dagmodel(cls, dag_id: str, session: object = None) -> DagModel | None:
        found: DagModel | None = Query(cls).filter_by(dag_id=dag_id).first()
        return found

    get_current = get_dagmodel

    def get_is_paused(self, session: object = None) -> bool:
        return self.is_paused

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return last_run(self.dag_id, include_externally_triggered)
