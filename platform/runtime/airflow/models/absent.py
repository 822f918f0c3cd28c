"""Airflow's tables and writes that have no counterpart. A file can import them, and only a task that uses one fails."""

from __future__ import annotations

from typing import Any

from airflow.models.query import Column, Discarded, refuse

_TABLES = """Base DagCode DagPickle DagTag DagWarning DatasetAliasModel DatasetEvent DatasetModel ImportError Job
BaseJob Log ParseImportError SerializedDagModel SlaMiss TaskFail TaskReschedule Trigger"""


class _Absent(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "table_name":
            raise AttributeError(name)
        return refuse if name.startswith(("get", "read", "find")) else Column(cls, name)  # type: ignore[arg-type]


vars().update({name: _Absent(name, (), {"__init__": refuse}) for name in _TABLES.split()})
RenderedTaskInstanceFields = _Absent("RenderedTaskInstanceFields", (Discarded,), {})
merge_conn = delete_dag = set_state = set_dag_run_state_to_failed = set_dag_run_state_to_success = refuse
