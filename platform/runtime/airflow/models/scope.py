"""The DAGs and task groups whose `with` blocks are open."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.models.dag import DAG
    from airflow.utils.task_group import TaskGroup

dags: list[DAG] = []
groups: list[TaskGroup] = []


def current_dag() -> DAG | None:
    return dags[-1] if dags else groups[-1].dag if groups else None


def current_group(dag: DAG) -> TaskGroup:
    return groups[-1] if groups and groups[-1].dag is dag else dag.task_group
