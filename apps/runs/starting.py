"""Starting a DAG's runs. The caller holds the DAG's lock."""

from __future__ import annotations

from datetime import datetime, timedelta

from apps.dags.models import Dag
from apps.dags.selectors import Version, version_get
from apps.jobs.services import wake
from apps.runs import progress
from apps.runs.models import DagRun
from dagyard import db
from dagyard_core import timetables
from dagyard_core.states import RunType
from dagyard_core.timetables import Slot

# In one transaction, so that a DAG with a high max_active_runs takes turns with the others.
RUNS_AT_ONCE = 32


def run_for(dag: Dag, version: Version, slot: Slot, run_type: RunType, now: datetime) -> DagRun:
    """The run, not yet saved, for one of a schedule's dates. That of a partition has a key in place of dates."""
    run = DagRun(project_id=dag.project_id, dag=dag, version_id=version.pk, run_after=slot.run_after, queued_at=now)
    named_for = slot.interval.start if version.deployment.dialect == 2 else slot.run_after
    run.run_type, run.run_id = run_type.value, f"{run_type}__{named_for.isoformat()}"
    if version.spec.schedule.key_format:
        run.partition_date, run.partition_key = timetables.partition(version.spec.schedule, slot.run_after)
    else:
        run.logical_date, run.data_interval_start, run.data_interval_end = slot.interval.start, *slot.interval
    return run


def runs_start(dag: Dag, count: int, now: datetime, *, backfill_pk: int | None = None) -> None:
    started = db.query(_START, dag=dag.pk, count=count, now=now, backfill=backfill_pk)
    for run in started:
        if timeout := version_get(run.version_id).spec.timeout:
            DagRun.objects.filter(pk=run.id).update(timeout_at=now + timedelta(seconds=timeout))
            wake("tick")
    progress.advance(progress.load(run, is_new=run.is_new) for run in started)
    wake("dispatch")


# Runs are locked before their DAG everywhere else, so this must not wait for one. Whoever holds it checks the DAG next.
_START = """
WITH chosen AS (
    SELECT id FROM runs_dagrun
    WHERE dag_id = %(dag)s AND state = 'queued' AND run_after <= %(now)s
        AND backfill_id IS NOT DISTINCT FROM %(backfill)s::bigint
        AND (logical_date IS NULL OR data_interval_end IS NOT NULL)
    ORDER BY coalesce(logical_date, run_after), id LIMIT %(count)s FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE runs_dagrun run SET state = 'running', started_at = clock_timestamp(), revision = revision + 1
FROM chosen WHERE run.id = chosen.id
RETURNING run.id, run.version_id, run.logical_date, run.run_type, run.revision = 1 AS is_new
"""
