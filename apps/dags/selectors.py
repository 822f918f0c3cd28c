from __future__ import annotations

import functools
import threading
from dataclasses import dataclass
from datetime import timedelta

from cachetools import LRUCache, cached
from django.http import Http404

from apps.dags.models import Dag, DagVersion
from apps.deployments import trees
from apps.deployments.models import Deployment
from apps.projects.models import Project
from dagyard import db
from dagyard_core import timetables
from dagyard_core.graph import Graph
from dagyard_core.spec import DagSpec


def dag_get(project: Project, dag_id: str) -> Dag:
    statement = "SELECT * FROM dags_dag WHERE project_id = %(project)s AND dag_id = %(dag_id)s"
    if not (dag := db.first(Dag, statement, project=project.pk, dag_id=dag_id)):
        raise Http404(f"There is no DAG {dag_id}.")
    return dag


def dag_lock(pk: int) -> Dag:
    """Take it after any runs, never before: docs/architecture.md gives the order of locks."""
    dag = db.first(Dag, "SELECT * FROM dags_dag WHERE id = %(pk)s FOR NO KEY UPDATE", pk=pk)
    assert dag
    return dag


@dataclass(frozen=True)
class Version:
    """A DAG version, with all that is derived from it."""

    pk: int
    dag_pk: int
    file: str
    deployment: Deployment
    spec: DagSpec

    @property
    def project(self) -> Project:
        return self.deployment.project

    @property
    def display_name(self) -> str:
        return self.spec.display_name or self.spec.dag_id

    def display_name_of(self, task_id: str) -> str:
        return getattr(self.graph.tasks.get(task_id), "display_name", None) or task_id

    def source(self, most: int) -> str:
        """The first so many bytes of its file."""
        if (found := trees.read(self.deployment.archive, self.deployment.digest, self.file, most)) is None:
            raise Http404(f"{self.file} is not in the deployment.")
        return found.decode("utf-8-sig", "replace")

    @functools.cached_property
    def limits_its_tasks(self) -> bool:
        return any((task.max_active_in_dag, task.max_active_in_run) != (None, None) for task in self.spec.tasks)

    @functools.cached_property
    def graph(self) -> Graph:
        return Graph(self.spec)

    @functools.cached_property
    def shape(self) -> str:
        return self.spec.shape()

    @functools.cached_property
    def in_reading_order(self) -> list[str]:
        """Upstream before downstream, with a group's tasks together."""
        places, firsts = {task_id: place for place, task_id in enumerate(self.graph.order)}, dict[str, int]()
        for task_id, place in places.items():
            firsts |= {group: place for group in self.graph.tasks[task_id].groups if group not in firsts}
        return sorted(places, key=lambda each: (*map(firsts.__getitem__, self.graph.tasks[each].groups), places[each]))

    @functools.cached_property
    def slas(self) -> dict[float, list[str]]:
        """The tasks that have each."""
        found: dict[float, list[str]] = {}
        for task in self.spec.tasks:
            if task.sla is not None:
                found.setdefault(float(task.sla), []).append(task.task_id)
        return found

    @property
    def window(self) -> timetables.Window:
        return timetables.Window(self.spec.earliest, self.spec.latest, self.spec.catchup)

    @property
    def is_planned_in_sandbox(self) -> bool:
        kind = self.spec.schedule.kind
        return kind == "custom" or (self.spec.reads_clock and kind != "never")

    def timetable(self) -> timetables.Timetable:
        return timetables.build(self.spec.schedule)


@functools.lru_cache(maxsize=512)
def _deployment(pk: int) -> Deployment:
    return Deployment._base_manager.select_related("project__organization").get(pk=pk)


# Its size is counted in tasks. A few of the largest DAGs fit, or thousands of small ones.
@cached(LRUCache(30_000, lambda version: min(len(version.spec.tasks) + 10, 4000)), key=int, lock=threading.Lock())
def version_get(pk: int) -> Version:
    """`pk` comes from a row that the caller was allowed to read, so no scope applies."""
    if not (row := db.first(DagVersion, "SELECT * FROM dags_dagversion WHERE id = %(pk)s", pk=pk)):
        raise DagVersion.DoesNotExist
    return Version(row.pk, row.dag_id, row.file, _deployment(row.deployment_id), row.spec)


def current_version(dag: Dag) -> Version:
    assert dag.version_id  # Empty only inside the transaction that creates the DAG.
    return version_get(dag.version_id)


def durations(dag: Dag, most: int) -> list[timedelta]:
    """Of its last runs that succeeded."""
    runs = dag.runs.filter(state="success", started_at__isnull=False, ended_at__isnull=False).order_by("-pk")
    return [
        ended - started for started, ended in runs.values_list("started_at", "ended_at")[:most] if started and ended
    ]
