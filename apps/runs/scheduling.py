"""Creating a DAG's scheduled runs and starting its queued ones, as room appears."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from apps.alerts.deadlines import deadlines_store
from apps.assets.scheduling import follow_assets, gate_is_open, gate_pass
from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.runs.backfilling import backfill_advance
from apps.runs.models import DagRun
from apps.runs.starting import RUNS_AT_ONCE, run_for, runs_start
from dagyard import db
from dagyard_core import timetables
from dagyard_core.states import RunType
from dagyard_core.timetables import Plan, Slot


class Occupancy(NamedTuple):
    running: int
    queued: int  # Those that are due.
    next_queued: datetime | None  # The first that is dated in the future.
    undated: int  # Those that wait for the sandbox to work out their data interval.
    has_backfill: bool  # Its runs are not counted here.

    def room(self, dag: Dag) -> int:
        return max(0, dag.max_active_runs - self.running - self.queued)


def occupancy(dag: Dag, now: datetime) -> Occupancy:
    return Occupancy(*db.query(_OCCUPANCY, dag=dag.pk, now=now)[0])


def dag_schedule(dag: Dag, plan: Plan | None = None) -> None:
    """Bring a DAG up to date. The caller holds its lock, and doing it twice changes nothing.

    `plan` is the sandbox's answer, for a timetable that only the sandbox can evaluate.
    """
    now, version = timezone.now(), current_version(dag)
    before = _stored(dag)
    live = dag.is_active and not dag.is_paused
    runs = occupancy(dag, now)
    is_scheduled = not version.project.is_preview
    room = min(runs.room(dag), RUNS_AT_ONCE) if live and is_scheduled else 0
    if is_gated := version.spec.assets_role == "gate":
        room = min(room, is_open := int(gate_is_open(dag, version)))
    promised = dag.upcoming if dag.is_planned else None
    unsettled = is_scheduled and (
        not dag.is_planned or (room > 0 and promised is not None and promised.run_after <= now)
    )
    awaits_sandbox = plan is None and live and version.is_planned_in_sandbox and unsettled
    if awaits_sandbox or (plan is None and runs.undated):
        job_request(project_id=dag.project_id, kind=Job.Kind.PLAN, subject=dag.pk)
    if plan is None and unsettled and not awaits_sandbox:
        plan = _plan(dag, version, promised, room, now)
    created = 0
    if plan is not None and is_scheduled:
        created = len(made := _create(dag, version, plan.due[:room], now))
        if is_gated and made:
            gate_pass(dag, dag.runs.get(run_id=made[0].run_id))
        dag.upcoming, dag.is_planned = [*plan.due[room:], plan.upcoming][0], True
    if version.spec.assets and live and is_scheduled:
        created += follow_assets(dag, version, room - created, now)
    if not dag.is_active:
        dag.upcoming, dag.is_planned = None, False

    starting = min(dag.max_active_runs - runs.running, runs.queued + created) if live else 0
    goes_on = runs.has_backfill and live and backfill_advance(dag, version, now)
    moments = [runs.next_queued, now if goes_on or max(starting, created + 1) > RUNS_AT_ONCE else None]
    # A run that is due but has no room needs no timer: the end of another run brings the DAG back here.
    has_room = runs.room(dag) > created and not (is_gated and is_open <= created)
    if dag.next_run_after and not awaits_sandbox and (dag.next_run_after > now or has_room):
        moments.append(dag.next_run_after)
    dag.check_at = min(filter(None, moments), default=None) if live else None
    if changed := [name for name, value in _stored(dag).items() if value != before[name]]:
        dag.save(update_fields=changed)
        if dag.check_at:
            wake("tick")
    if starting > 0:
        runs_start(dag, min(starting, RUNS_AT_ONCE), now)
    if version.slas or version.spec.deadlines:
        deadlines_store(dag, now)


def _stored(dag: Dag) -> dict[str, Any]:
    names = ("is_planned", "next_run_after", "next_interval_start", "next_interval_end", "check_at", "schedule_error")
    return {name: getattr(dag, name) for name in (*names, "last_interval_start", "last_interval_end")}


def _plan(dag: Dag, version: Version, promised: Slot | None, room: int, now: datetime) -> Plan:
    try:
        rule, dag.schedule_error = version.timetable(), ""
        return timetables.plan(rule, version.window, last=dag.last_interval, promised=promised, room=room, now=now)
    except (ValueError, OverflowError) as error:  # A schedule can run off the end of the calendar.
        dag.schedule_error = f"The next run cannot be worked out: {error}"
        return Plan([], None)


def _create(dag: Dag, version: Version, slots: list[Slot], now: datetime) -> list[DagRun]:
    """A date that already has a run, a manual one included, is passed over."""
    if not slots:
        return []
    dag.last_interval_start, dag.last_interval_end = slots[-1].interval
    taken = set(dag.runs.filter(logical_date__in=[slot.interval.start for slot in slots]).values_list("logical_date"))
    runs = [
        run_for(dag, version, slot, RunType.SCHEDULED, now) for slot in slots if (slot.interval.start,) not in taken
    ]
    return DagRun.objects.bulk_create(runs, ignore_conflicts=True)


_OCCUPANCY = """
SELECT count(*) FILTER (WHERE state = 'running') AS running,
    count(*) FILTER (WHERE state = 'queued' AND run_after <= %(now)s) AS queued,
    min(run_after) FILTER (WHERE state = 'queued' AND run_after > %(now)s) AS next_queued,
    count(*) FILTER (WHERE logical_date IS NOT NULL AND data_interval_end IS NULL) AS undated,
    EXISTS (SELECT FROM runs_backfill WHERE dag_id = %(dag)s AND completed_at IS NULL) AS has_backfill
FROM runs_dagrun WHERE dag_id = %(dag)s AND state IN ('queued', 'running') AND backfill_id IS NULL
"""
