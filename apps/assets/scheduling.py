"""Runs that asset events call for."""

from __future__ import annotations

from datetime import datetime
from itertools import groupby
from typing import Any

from django.db.models import Max, Min, QuerySet

from apps.assets.models import Arrival
from apps.dags.models import Dag
from apps.dags.selectors import Version
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.runs.models import DagRun
from dagyard_core.states import RunType


def _waiting(dag: Dag) -> QuerySet[Arrival]:
    return Arrival.objects.filter(dag=dag, run=None)


def gate_is_open(dag: Dag, version: Version) -> bool:
    """Whether a DAG that needs both its time and its assets has the assets."""
    assert version.spec.assets
    return version.spec.assets.is_met(set(_waiting(dag).values_list("key", flat=True)))


def gate_pass(dag: Dag, run: DagRun) -> None:
    _waiting(dag).update(run=run)


def follow_assets(dag: Dag, version: Version, room: int, now: datetime) -> int:
    """Returns how many runs were made. The caller holds the DAG's lock, so each arrival goes to one run."""
    if version.spec.watchers:
        job_request(project_id=dag.project_id, kind=Job.Kind.TRIGGERS, subject=version.deployment.pk)
    if version.spec.assets_role == "partitions" and _waiting(dag).filter(partition=None).exists():
        job_request(project_id=dag.project_id, kind=Job.Kind.PARTITION, subject=dag.pk)
    return _runs_from_events(dag, version, room, now) if version.spec.assets_role == "trigger" and room > 0 else 0


def _runs_from_events(dag: Dag, version: Version, room: int, now: datetime) -> int:
    condition, waiting = version.spec.assets, _waiting(dag)
    assert condition
    waiting.exclude(event__partition_key=None).delete()  # Those are only for DAGs that run by partition.
    rows = waiting.filter(key__in=condition.all_keys()).order_by("event").values_list("event", "pk", "key")
    if version.spec.batches_events:
        groups = [list(rows)]
    else:
        events = list(rows.values_list("event", flat=True).distinct()[:room])
        groups = [list(group) for _, group in groupby(rows.filter(event__in=events), lambda row: row[0])]
    met = [group for group in groups if group and condition.is_met({key for _, _, key in group})]
    for group in met:
        arrivals = Arrival.objects.filter(pk__in=[pk for _, pk, _ in group])
        arrivals.update(run=run_for_events(dag, version, arrivals, str(group[-1][0]), now))
    return len(met)


def run_for_events(
    dag: Dag, version: Version, arrivals: QuerySet[Arrival], suffix: str, now: datetime, **partition: Any
) -> DagRun:
    run = DagRun(project_id=dag.project_id, dag=dag, version_id=version.pk, run_after=now, queued_at=now, **partition)
    if version.deployment.dialect == 3 or partition:
        run.run_type = RunType.ASSET_TRIGGERED.value
        run.run_id = f"{run.run_type}__{now.isoformat()}_{suffix}"
    else:
        span = arrivals.aggregate(
            start=Min("event__source__run__data_interval_start"), end=Max("event__source__run__data_interval_end")
        )
        run.run_type = RunType.DATASET_TRIGGERED.value
        run.run_id, run.logical_date = f"{run.run_type}__{now.isoformat()}", now
        run.data_interval_start, run.data_interval_end = span["start"] or now, span["end"] or now
    run.save()
    return run
