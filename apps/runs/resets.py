"""Making task instances and runs that have ended ready to run again. The caller holds the runs' locks."""

from __future__ import annotations

from django.db.models import Case, F, QuerySet, Value, When
from django.utils import timezone

from apps.runs.models import DagRun, TaskInstance, XCom
from dagyard_core.states import RunState, TaskState


def instances_reset(instances: QuerySet[TaskInstance], dialect: int) -> None:
    rows = instances.filter(state__isnull=False)
    if dialect == 3:
        XCom.objects.filter(instance__in=rows).delete()
    # A try that was cut short between two pokes keeps its number and its log. Airflow 3 numbers the next one at once.
    rows.filter(try_is_open=True, log_size__gt=0, lease=None).update(try_is_open=False)
    if dialect == 3:
        rows.filter(try_is_open=False, lease=None).update(try_number=F("try_number") + 1, try_is_open=True, log_size=0)
    rows.filter(lease=None).update(started_at=None)
    rows.update(
        state=Case(When(lease__isnull=False, then=Value(TaskState.RESTARTING.value)), default=None),
        first_started_at=None,
        ended_at=None,
        due_at=None,
        deferral=None,
        reschedules=0,
        error="",
        result_length=None,
        skips=None,
    )


def run_reopen(run: DagRun, version_pk: int | None) -> None:
    """A finished run queues again, and so waits its turn. With `version_pk` it moves to that version."""
    run.revision, run.edits, run.version_id = run.revision + 1, run.edits + 1, version_pk or run.version_id
    if not run.is_active:
        run.state, run.queued_at, run.started_at, run.ended_at = RunState.QUEUED.value, timezone.now(), None, None
        run.backfill = None
    run.save(update_fields=["revision", "edits", "version", "state", "queued_at", "started_at", "ended_at", "backfill"])
