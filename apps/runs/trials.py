"""Running one task by itself: as a test that records nothing, or in a run."""

from __future__ import annotations

import json
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.http import Http404
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version
from apps.jobs.models import Job, Trial
from apps.jobs.services import job_request
from apps.runs.editing import Selection, instances_clear
from apps.runs.models import DagRun, describe_run
from apps.runs.services import run_draft, run_trigger
from dagyard.errors import ConflictError, InvalidError
from dagyard_core import wire

UNREAD = timedelta(seconds=30)  # A test that nobody has read for so long is stopped.
_AT_ONCE = 2  # They share a project's few jobs with its builds and callbacks.


def _version_with(dag: Dag, task_id: str) -> Version:
    if task_id not in (version := current_version(dag)).graph.tasks:
        raise Http404(f"The DAG {dag.dag_id} has no task {task_id}.")
    return version


@transaction.atomic
def trial_start(*, dag: Dag, task_id: str, map_index: int, date: datetime | None, params: dict[str, Any]) -> Trial:
    """If the date has a run, the task sees its conf and its XComs."""
    version, now = _version_with(dag, task_id), timezone.now()
    if bool(version.graph.tasks[task_id].expansion) != (map_index >= 0):
        raise InvalidError("A mapped task needs a map_index, and no other takes one.")
    version.project.lock()
    Trial.objects.filter(read_at__lt=now - UNREAD).delete()
    if Trial.objects.filter(state__in=("scheduled", "running")).count() >= _AT_ONCE:
        raise ConflictError(f"The project is testing {_AT_ONCE} tasks already. Try again when one has ended.")
    if not (run := dag.runs.filter(logical_date=date or now).first()):
        run = run_draft(dag=dag, version=version, logical_date=date or now)
        run.pk, run.state, run.started_at = 0, "running", now
        if not run.data_interval_end:
            run.data_interval_start = run.data_interval_end = run.logical_date
    described = json.loads(wire.encode(describe_run(run, dag.dag_id)))
    fields = {"task_id": task_id, "map_index": map_index, "run": described, "params": params}
    trial = Trial.objects.create(project_id=dag.project_id, version_id=version.pk, **fields)
    job_request(project_id=dag.project_id, kind=Job.Kind.TRIAL, subject=trial.pk)
    return trial


def trial_read(pk: int) -> Trial:
    Trial.objects.filter(pk=pk).update(read_at=timezone.now())
    if not (trial := Trial.objects.filter(pk=pk).first()):
        raise Http404(f"There is no test {pk}.")
    return trial


def task_run(*, dag: Dag, task_id: str, date: datetime) -> DagRun:
    """Again, if the date has a run. A new run has the task and what it depends on, and skips the rest."""
    graph, target = _version_with(dag, task_id).graph, [(task_id, None)]
    if not ((task := graph.tasks[task_id]).start_date or date) <= date <= (task.end_date or date):
        raise InvalidError(f"That date is outside the start_date and end_date of {task_id}. A test takes any date.")
    if run := dag.runs.filter(logical_date=date).first():
        instances_clear(dag=dag, runs=dag.runs.filter(pk=run.pk), selection=Selection(target))
        return run
    wanted = {task_id, *(name for name, _ in graph.relatives(target, upstream=True))}
    wanted |= {each for setup in wanted if graph.tasks[setup].role == "setup" for each in graph.teardowns_of(setup)}
    return run_trigger(dag=dag, logical_date=date, skipping=graph.tasks.keys() - wanted)
