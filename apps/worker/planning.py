"""The job that asks a sandbox about a timetable: a user's own, or one whose start date follows the clock."""

from __future__ import annotations

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from apps.runs.scheduling import dag_schedule, occupancy
from apps.runs.starting import RUNS_AT_ONCE
from apps.worker.errands import imported
from apps.worker.questions import ProjectQuestions
from apps.worker.sandboxes import Sandboxes
from dagyard_core.timetables import Plan
from dagyard_core.wire import Planned, Problem
from dagyard_sandbox.errors import ProcessError

_AFTER_AN_ERROR_SECONDS = 60


def plan(sandboxes: Sandboxes, project: Project, dag_pk: int) -> None:
    dag = Dag.objects.get(pk=dag_pk)
    version, questions = current_version(dag), ProjectQuestions(project)
    undated = list(dag.runs.filter(state="queued", logical_date__isnull=False, data_interval_end=None))
    if not undated and (dag.is_paused or not dag.is_active):
        return
    basis = {
        "last": dag.last_interval,
        "promised": dag.upcoming if dag.is_planned else None,
        "room": min(occupancy(dag, timezone.now()).room(dag), RUNS_AT_ONCE),
        "manual": [run.logical_date for run in undated],
    }
    try:
        with imported(sandboxes, version, questions) as session:
            planned = session.order("plan", Planned, settings.IMPORT_TIMEOUT, **basis)
    except ProcessError as error:
        planned = Planned(problem=Problem(f"its process {error}."))

    if planned.problem:
        report_failure(dag, Job.Kind.PLAN, questions.masker.mask(planned.problem.message))
        return
    with transaction.atomic():
        for run, (start, end) in zip(undated, planned.manual, strict=False):
            dag.runs.filter(pk=run.pk).update(data_interval_start=start, data_interval_end=end)
        current = dag_lock(dag.pk)
        Dag.objects.filter(pk=dag.pk).update(schedule_error="")
        unchanged = (current.version_id, current.last_interval) == (dag.version_id, dag.last_interval)
        dag_schedule(current, Plan(planned.due, planned.upcoming) if unchanged else None)


@transaction.atomic
def report_failure(dag: Dag, kind: Job.Kind, cause: str) -> None:
    """Show it on the DAG's page, and do the job again later."""
    Dag.objects.filter(pk=dag.pk).update(schedule_error=f"The timetable failed: {cause}".replace("\0", ""))
    job_request(project_id=dag.project_id, kind=kind, subject=dag.pk, after_seconds=_AFTER_AN_ERROR_SECONDS)
