from __future__ import annotations

from collections.abc import Collection
from typing import Any

from django.http import Http404

from apps.projects.models import Project
from apps.runs.models import DagRun, TaskInstance
from dagyard import db


def run_get(project: Project, dag_id: str, run_id: str) -> DagRun:
    run = db.first(
        DagRun,
        """SELECT run.* FROM runs_dagrun run JOIN dags_dag dag ON dag.id = run.dag_id
        WHERE dag.project_id = %(project)s AND dag.dag_id = %(dag_id)s AND run.run_id = %(run_id)s""",
        project=project.pk,
        dag_id=dag_id,
        run_id=run_id,
    )
    if run is None:
        raise Http404(f"The DAG {dag_id} has no run {run_id}.")
    return run


def instance_get(run: DagRun, task_id: str, map_index: int) -> TaskInstance:
    if not (instance := run.instances.filter(task_id=task_id, map_index=map_index).first()):
        which = "that is not mapped" if map_index < 0 else f"with the map index {map_index}"
        raise Http404(f"The run {run.run_id} has no task {task_id} {which}.")
    return instance


def recent_runs(project: Project, dag_pks: list[int]) -> dict[int, list[Any]]:
    """The last few runs of each DAG, oldest first."""
    recent: dict[int, list[Any]] = {}
    for row in db.query(
        """SELECT run.* FROM unnest(%(dags)s::bigint[]) dag (id), LATERAL (
            SELECT id, dag_id, run_id, state FROM runs_dagrun
            WHERE project_id = %(project)s AND dag_id = dag.id ORDER BY id DESC LIMIT 8
        ) run ORDER BY run.id""",
        project=project.pk,
        dags=dag_pks,
    ):
        recent.setdefault(row.dag_id, []).append(row)
    return recent


def failing_runs(project: Project) -> list[int]:
    """Of each DAG whose last run to end has failed, that run."""
    rows = db.query(
        """SELECT run.id FROM dags_dag dag, LATERAL (
            SELECT id, state FROM runs_dagrun WHERE dag_id = dag.id AND state IN ('success', 'failed')
            ORDER BY id DESC LIMIT 1
        ) run WHERE dag.project_id = %(project)s AND dag.is_active AND run.state = 'failed' ORDER BY run.id DESC""",
        project=project.pk,
    )
    return [row.id for row in rows]


def first_failures(run_pks: Collection[int]) -> dict[int, TaskInstance]:
    """By run."""
    failed = (
        TaskInstance.objects.filter(run__in=run_pks, state="failed").order_by("run_id", "ended_at").distinct("run_id")
    )
    return {each.run_id: each for each in failed}
