"""Deleting a project's old runs and messages, a few at a time. Deployments stay, so that each can be rolled back to."""

from __future__ import annotations

import time
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.alerts.models import Delivery
from apps.dags.models import Dag
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from apps.runs.deleting import runs_delete
from apps.runs.models import ACTIVE_RUN_STATES, Callback, DagRun, TaskInstance
from dagyard.errors import InvalidError

LONGEST_DAYS = 36_500
_RUNS_AT_ONCE, _MESSAGES_AT_ONCE = 20, 500
_EVERY_SECONDS = 6 * 3600


@transaction.atomic
def retention_set(*, project: Project, days: int | None) -> None:
    """The first deletion waits an hour, in which a mistake can be undone."""
    if days is not None and not 1 <= days <= LONGEST_DAYS:
        raise InvalidError(f"History can be kept for 1 to {LONGEST_DAYS:,} days, or for ever.")
    Project.objects.filter(pk=project.pk).update(retention_days=days)
    Job.objects.filter(kind=Job.Kind.PRUNE).delete()
    if days:
        job_request(project_id=project.pk, kind=Job.Kind.PRUNE, subject=project.pk, after_seconds=3600)


def _spare(dag: Dag, before: datetime) -> QuerySet[DagRun]:
    """Old runs that nothing needs. A task may depend on the run before its own, or ask for the last success."""
    runs, dated = dag.runs.all(), dag.runs.exclude(logical_date=None).order_by("-logical_date")
    old = runs.filter(ended_at__lt=before).exclude(state__in=ACTIVE_RUN_STATES)
    needed = [runs.order_by("-pk"), runs.filter(state="success").order_by("-pk"), dated, dated.filter(state="success")]
    needed.append(dated.filter(run_type="scheduled"))
    live = runs.filter(state__in=ACTIVE_RUN_STATES).aggregate(first=Min("logical_date"))["first"]
    backfilled = dag.backfills.filter(completed_at=None).values_list("from_date", flat=True)
    if first := min(filter(None, (live, *backfilled)), default=None):
        old = old.filter(Q(logical_date=None) | Q(logical_date__lt=first))
        needed += [each.filter(logical_date__lt=first) for each in needed[2:]]
    return old.exclude(pk__in=[pk for each in needed for pk in each.values_list("pk", flat=True)[:1]]).filter(
        ~Exists(Callback.objects.filter(run=OuterRef("pk"), called_at=None)),
        ~Exists(TaskInstance.objects.filter(run=OuterRef("pk"), lease__isnull=False)),
    )


@transaction.atomic
def _delete_some(dag: Dag, before: datetime) -> bool:
    """Under their locks, so that one which has just been cleared stays."""
    found = _spare(dag, before).select_for_update(skip_locked=True).order_by("pk")[:_RUNS_AT_ONCE]
    if pks := list(found.values_list("pk", flat=True)):
        runs_delete(dag.pk, pks)
    return bool(pks)


def prune(project: Project) -> None:
    if not (days := project.retention_days):
        return
    before, unchanged = (
        timezone.now() - timedelta(days=days),
        Project.objects.filter(pk=project.pk, retention_days=days),
    )
    for dag in Dag.objects.filter(Exists(DagRun.objects.filter(dag=OuterRef("pk"), ended_at__lt=before))):
        began = time.monotonic()
        while unchanged.exists() and _delete_some(dag, before):
            time.sleep(time.monotonic() - began)  # Half its time, so that the database keeps up with other work.
            began = time.monotonic()
    sent = Delivery.objects.filter(due_at=None, queued_at__lt=before).exclude(status=Delivery.Status.HELD)
    while unchanged.exists() and Delivery.objects.filter(pk__in=sent.values("pk")[:_MESSAGES_AT_ONCE]).delete()[0]:
        pass
    job_request(project_id=project.pk, kind=Job.Kind.PRUNE, subject=project.pk, after_seconds=_EVERY_SECONDS)
