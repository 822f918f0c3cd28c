"""Deleting history."""

from __future__ import annotations

from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import dag_lock
from apps.dags.services import dag_set_paused
from apps.runs.models import Callback, DagRun, Litter, LogChunk, TaskInstance
from apps.runs.scheduling import dag_schedule
from dagyard.errors import ConflictError

_AT_ONCE = 50


def _require_ended(runs: QuerySet[DagRun]) -> None:
    if (
        runs.filter(state="running").exists()
        or TaskInstance.objects.filter(run__in=runs, lease__isnull=False).exists()
        or Callback.objects.filter(run__in=runs, called_at=None).exists()
    ):
        raise ConflictError(
            "Nothing of a run can be deleted while it, a task of it or a callback is running. Stop it first."
        )


def _prepare(runs: QuerySet[DagRun], logs: QuerySet[LogChunk]) -> None:
    list(runs.select_for_update().order_by("pk").values("pk"))
    _require_ended(runs)
    files = logs.exclude(file="").values_list("file", flat=True)
    Litter.objects.bulk_create(Litter(file=file, due_at=timezone.now() + timedelta(minutes=1)) for file in files)


@transaction.atomic
def runs_delete(dag_pk: int, pks: list[int]) -> None:
    _prepare(runs := DagRun.objects.filter(pk__in=pks), LogChunk.objects.filter(instance__run__in=pks))
    runs.delete()
    dag_schedule(dag_lock(dag_pk))


@transaction.atomic
def instances_delete(instances: list[TaskInstance]) -> None:
    """With their tries, logs and XComs. If a run of theirs is cleared, they run as if for the first time."""
    runs = DagRun.objects.filter(pk__in={each.run_id for each in instances})
    _prepare(runs, LogChunk.objects.filter(instance__in=instances))
    TaskInstance.objects.filter(pk__in=[each.pk for each in instances]).delete()
    runs.update(revision=F("revision") + 1, edits=F("edits") + 1)


def dag_delete(dag: Dag) -> None:
    """One that a deployed file still defines stays, paused and as if it had never run."""
    _require_ended(dag.runs.all())
    dag_set_paused(dag=dag, paused=True)
    _require_ended(dag.runs.all())  # One may have started just before the pause.
    dag.backfills.all().delete()
    while pks := list(dag.runs.values_list("pk", flat=True)[:_AT_ONCE]):
        runs_delete(dag.pk, pks)
    with transaction.atomic():
        if (dag := dag_lock(dag.pk)).is_active:
            dag.last_interval_start, dag.last_interval_end, dag.is_planned = None, None, False
            dag.save()
            dag_schedule(dag)
        else:
            dag.delete()
