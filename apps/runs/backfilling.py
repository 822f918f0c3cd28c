"""Giving a backfill's dates their runs, as room appears. The caller holds the DAG's lock."""

from __future__ import annotations

from datetime import datetime

from django.db.models import QuerySet

from apps.dags.models import Dag
from apps.dags.selectors import Version
from apps.runs.models import ACTIVE_RUN_STATES, Backfill, BackfillDate, DagRun
from apps.runs.resets import instances_reset, run_reopen
from apps.runs.starting import RUNS_AT_ONCE, run_for, runs_start
from dagyard_core.states import RunState, RunType
from dagyard_core.timetables import Interval, Slot


def reason_to_pass(run: DagRun | None, reprocess: str) -> str | None:
    """Why a backfill leaves a date alone, in the words of Airflow's API."""
    if run is None:
        return None
    if run.is_active:
        return "in flight"
    is_wanted = reprocess == Backfill.Reprocess.COMPLETED or reprocess == run.state == RunState.FAILED
    return None if is_wanted else "already exists"


def same_date(dag: Dag, run: DagRun) -> QuerySet[DagRun]:
    if run.logical_date:
        return dag.runs.filter(logical_date=run.logical_date)
    return dag.runs.filter(partition_key=run.partition_key).order_by("-pk")


def backfill_advance(dag: Dag, version: Version, now: datetime) -> bool:
    """Returns whether there is more to do at once."""
    backfill = dag.backfills.get(completed_at=None)
    active = dag.runs.filter(backfill=backfill, state__in=ACTIVE_RUN_STATES)
    waiting = backfill.dates.filter(is_waiting=True).order_by("pk")
    room = 0 if backfill.is_paused else backfill.max_active_runs - active.count()
    for date in waiting[: RUNS_AT_ONCE if room > 0 else 0]:
        if not room or not _settle(dag, version, backfill, date, now):
            break
        room -= date.reason is None
    runs_start(dag, RUNS_AT_ONCE, now, backfill_pk=backfill.pk)
    if waiting.exists():
        return not backfill.is_paused and active.count() < backfill.max_active_runs
    if not active.exists():
        backfill.completed_at = now
        backfill.save()
    return False


def _settle(dag: Dag, version: Version, backfill: Backfill, date: BackfillDate, now: datetime) -> bool:
    """False if someone else is changing the date's run just now."""
    run = run_for(dag, version, Slot(date.run_after, Interval(date.start, date.end)), RunType.BACKFILL_JOB, now)
    old = same_date(dag, run).first()
    if old and not reason_to_pass(old, backfill.reprocess):
        old = dag.runs.filter(pk=old.pk).select_for_update(no_key=True, skip_locked=True).first()
        if not old:
            return False
    date.reason, date.is_waiting = reason_to_pass(old, backfill.reprocess), False
    if not date.reason:
        if old:
            instances_reset(old.instances.all(), version.deployment.dialect)
            old.instances.update(loop=None)
            run_reopen(run := old, version.pk if backfill.newest_version else None)
        elif dag.runs.filter(run_id=run.run_id).exists():  # Someone gave that id to a run of another date.
            run.run_id += f"_{backfill.pk}"
        run.backfill, run.run_type = backfill, RunType.BACKFILL_JOB.value
        run.conf = run.conf if backfill.conf is None else backfill.conf
        run.save()
        date.run = run
    date.save()
    return True
