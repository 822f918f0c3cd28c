"""Runs that asset events call for."""

from __future__ import annotations

from datetime import datetime
from itertools import groupby

from django.db.models import Max, Min, QuerySet

from apps.assets.models import Arrival
from apps.dags.models import Dag
from apps.dags.selectors import Version
from apps.runs.models import DagRun
from dagyard_core.states import RunType


def runs_from_events(dag: Dag, version: Version, room: int, now: datetime) -> int:
    """Returns how many were made. The caller holds the DAG's lock, so each arrival goes to one run."""
    condition, waiting = version.spec.assets, Arrival.objects.filter(dag=dag, run=None)
    assert condition
    rows = waiting.filter(key__in=condition.all_keys()).order_by("event").values_list("event", "pk", "key")
    if version.spec.batches_events:
        groups = [list(rows)]
    else:
        events = list(rows.values_list("event", flat=True).distinct()[:room])
        groups = [list(group) for _, group in groupby(rows.filter(event__in=events), lambda row: row[0])]
    met = [group for group in groups if group and condition.is_met({key for _, _, key in group})]
    for group in met:
        arrivals = Arrival.objects.filter(pk__in=[pk for _, pk, _ in group])
        arrivals.update(run=_run(dag, version, arrivals, group[-1][0], now))
    return len(met)


def _run(dag: Dag, version: Version, arrivals: QuerySet[Arrival], last_event: int, now: datetime) -> DagRun:
    run = DagRun(project_id=dag.project_id, dag=dag, version_id=version.pk, run_after=now, queued_at=now)
    if version.deployment.dialect == 3:
        run.run_type = RunType.ASSET_TRIGGERED.value
        run.run_id = f"{run.run_type}__{now.isoformat()}_{last_event}"
    else:
        span = arrivals.aggregate(
            start=Min("event__source__run__data_interval_start"), end=Max("event__source__run__data_interval_end")
        )
        run.run_type = RunType.DATASET_TRIGGERED.value
        run.run_id, run.logical_date = f"{run.run_type}__{now.isoformat()}", now
        run.data_interval_start, run.data_interval_end = span["start"] or now, span["end"] or now
    run.save()
    return run
