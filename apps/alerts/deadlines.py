"""Storing the times by which a DAG's runs are due. The caller holds the DAG's lock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef

from apps.alerts.models import Deadline
from apps.dags.models import Dag
from apps.dags.selectors import Version, durations, version_get
from apps.jobs.services import wake
from apps.runs.models import ACTIVE_RUN_STATES, DagRun
from dagyard_core.spec import DeadlineSpec
from dagyard_core.states import RunType

_ON_A_SCHEDULE = (RunType.SCHEDULED, RunType.BACKFILL_JOB)


def _reference(dag: Dag, run: DagRun, deadline: DeadlineSpec) -> datetime | None:
    if deadline.reference != "average_runtime":
        return {"logical_date": run.logical_date, "queued_at": run.queued_at}.get(deadline.reference, deadline.moment)
    past = durations(dag, deadline.most_runs)
    return run.queued_at + sum(past, timedelta()) / len(past) if len(past) >= deadline.fewest_runs else None


def _due_times(dag: Dag, run: DagRun, version: Version) -> Iterator[tuple[str, datetime | None, float]]:
    if start := (run.data_interval_end or run.run_after) if run.run_type in _ON_A_SCHEDULE else run.started_at:
        yield from ((f"sla:{seconds}", start, seconds) for seconds in version.slas)
    for index, deadline in enumerate(version.spec.deadlines):
        yield f"deadline:{index}", _reference(dag, run, deadline), deadline.seconds


def deadlines_store(dag: Dag, now: datetime) -> None:
    """Doing it twice changes nothing."""
    own = Deadline.objects.filter(run=OuterRef("pk"))
    # A manual run's SLAs count from its start, which may come after its deadlines were stored.
    runs = dag.runs.filter(state__in=ACTIVE_RUN_STATES).exclude(Exists(own.filter(key__startswith="sla:")))
    rows = []
    for run in runs:
        is_latest = run.run_type == RunType.SCHEDULED and not (dag.next_run_after and dag.next_run_after <= now)
        is_latest = is_latest and (run.data_interval_end or run.run_after) == dag.last_interval_end
        for key, start, seconds in _due_times(dag, run, version_get(run.version_id)):
            due = None
            with suppress(OverflowError):
                due = start and start + timedelta(seconds=seconds)
            is_old = bool(due and due < run.queued_at and run.run_type in _ON_A_SCHEDULE and not is_latest)
            rows.append(Deadline(project_id=dag.project_id, run=run, key=key, due_at=due, is_for_summary=is_old))
    if rows:
        Deadline.objects.bulk_create(rows, ignore_conflicts=True)
        wake("alert")
