"""Creating a DAG's scheduled runs and starting its queued ones, as room appears."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from apps.assets.scheduling import runs_from_events
from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version, version_get
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.runs import progress
from apps.runs.models import DagRun
from dagyard import db
from dagyard_core import timetables
from dagyard_core.states import RunType
from dagyard_core.timetables import Plan, Slot

# In one transaction, so that a DAG with a high max_active_runs takes turns with the others.
RUNS_AT_ONCE = 32


class Occupancy(NamedTuple):
    running: int
    queued: int  # Those that are due.
    next_queued: datetime | None  # The first that is dated in the future.
    undated: int  # Those that wait for the sandbox to work out their data interval.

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
    room = min(runs.room(dag), RUNS_AT_ONCE) if live else 0
    promised = dag.upcoming if dag.is_planned else None
    unsettled = not dag.is_planned or (room > 0 and promised is not None and promised.run_after <= now)
    awaits_sandbox = plan is None and live and version.is_planned_in_sandbox and unsettled
    if awaits_sandbox or (plan is None and runs.undated):
        job_request(project_id=dag.project_id, kind=Job.Kind.PLAN, subject=dag.pk)
    if plan is None and unsettled and not awaits_sandbox:
        plan = _plan(dag, version, promised, room, now)
    created = 0
    if plan is not None:
        created = _create(dag, version, plan.due[:room], now)
        dag.upcoming, dag.is_planned = [*plan.due[room:], plan.upcoming][0], True
    if version.spec.assets and room > created:
        created += runs_from_events(dag, version, room - created, now)
    if not dag.is_active:
        dag.upcoming, dag.is_planned = None, False

    starting = min(dag.max_active_runs - runs.running, runs.queued + created) if live else 0
    moments = [runs.next_queued, now if max(starting, created + 1) > RUNS_AT_ONCE else None]
    # A run that is due but has no room needs no timer: the end of another run brings the DAG back here.
    if dag.next_run_after and not awaits_sandbox and (dag.next_run_after > now or runs.room(dag) > created):
        moments.append(dag.next_run_after)
    dag.check_at = min(filter(None, moments), default=None) if live else None
    if changed := [name for name, value in _stored(dag).items() if value != before[name]]:
        dag.save(update_fields=changed)
        if dag.check_at:
            wake("tick")
    if starting > 0:
        _start(dag, min(starting, RUNS_AT_ONCE), now)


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


def _create(dag: Dag, version: Version, slots: list[Slot], now: datetime) -> int:
    """A date that already has a run, a manual one included, is passed over."""
    if not slots:
        return 0
    dag.last_interval_start, dag.last_interval_end = slots[-1].interval
    taken = set(dag.runs.filter(logical_date__in=[slot.interval.start for slot in slots]).values_list("logical_date"))
    runs = [
        DagRun(
            project_id=dag.project_id,
            dag=dag,
            version_id=version.pk,
            run_id=f"scheduled__{(start if version.deployment.dialect == 2 else run_after).isoformat()}",
            run_type=RunType.SCHEDULED.value,
            logical_date=start,
            data_interval_start=start,
            data_interval_end=end,
            run_after=run_after,
            queued_at=now,
        )
        for run_after, (start, end) in slots
        if (start,) not in taken
    ]
    return len(DagRun.objects.bulk_create(runs, ignore_conflicts=True))


def _start(dag: Dag, count: int, now: datetime) -> None:
    started = db.query(_START, dag=dag.pk, count=count, now=now)
    for run in started:
        if timeout := version_get(run.version_id).spec.timeout:
            DagRun.objects.filter(pk=run.id).update(timeout_at=now + timedelta(seconds=timeout))
            wake("tick")
    progress.advance(progress.load(run.id, run.version_id, run.logical_date, is_new=run.is_new) for run in started)
    wake("dispatch")


_OCCUPANCY = """
SELECT count(*) FILTER (WHERE state = 'running') AS running,
    count(*) FILTER (WHERE state = 'queued' AND run_after <= %(now)s) AS queued,
    min(run_after) FILTER (WHERE state = 'queued' AND run_after > %(now)s) AS next_queued,
    count(*) FILTER (WHERE logical_date IS NOT NULL AND data_interval_end IS NULL) AS undated
FROM runs_dagrun WHERE dag_id = %(dag)s AND state IN ('queued', 'running')
"""

# Runs are locked before their DAG everywhere else, so this must not wait for one. Whoever holds it checks the DAG next.
_START = """
WITH chosen AS (
    SELECT id FROM runs_dagrun
    WHERE dag_id = %(dag)s AND state = 'queued' AND run_after <= %(now)s
        AND (logical_date IS NULL OR data_interval_end IS NOT NULL)
    ORDER BY coalesce(logical_date, run_after), id LIMIT %(count)s FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE runs_dagrun run SET state = 'running', started_at = clock_timestamp(), revision = revision + 1
FROM chosen WHERE run.id = chosen.id
RETURNING run.id, run.version_id, run.logical_date, run.revision = 1 AS is_new
"""
