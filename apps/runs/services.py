"""What people do to runs."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.recording import version_new
from apps.dags.selectors import Version, current_version, dag_lock
from apps.runs import progress
from apps.runs.models import DagRun
from apps.runs.params import check_params
from apps.runs.scheduling import dag_schedule
from dagyard.errors import ConflictError, InvalidError
from dagyard_core import limits
from dagyard_core.spec import DagSpec
from dagyard_core.states import RunState, RunType
from dagyard_core.timetables import Interval


def run_draft(
    *,
    dag: Dag,
    version: Version,
    run_id: str | None = None,
    logical_date: datetime | None = None,
    interval: Interval | None = None,
    run_after: datetime | None = None,
    conf: dict[str, Any] | None = None,
    note: str | None = None,
    partition_key: str | None = None,
    run_type: RunType = RunType.MANUAL,
) -> DagRun:
    """A manual run, not yet saved."""
    now = timezone.now()
    if version.deployment.dialect == 2:
        logical_date = logical_date or now
    if logical_date and not interval and version.spec.schedule.kind != "custom":
        try:
            interval = version.timetable().manual_interval(logical_date)
        except (ValueError, OverflowError) as error:
            raise InvalidError(f"The DAG's schedule has no interval for {logical_date}: {error}") from None
    run_after = run_after or max(now, logical_date or now)
    named_for = logical_date if logical_date and version.deployment.dialect == 2 else run_after
    return DagRun(
        project_id=dag.project_id,
        dag=dag,
        version_id=version.pk,
        run_id=_checked_run_id(run_id) if run_id else f"manual__{named_for.isoformat()}",
        run_type=run_type.value,
        logical_date=logical_date,
        data_interval_start=interval and interval.start,
        data_interval_end=interval and interval.end,
        run_after=run_after,
        conf=conf or {},
        note=note,
        partition_key=partition_key,
        queued_at=now,
    )


@transaction.atomic
def run_trigger(*, dag: Dag, skipping: Collection[str] = (), **wish: Any) -> DagRun:
    """Queue a manual run, as `run_draft` makes it. It starts at once if the DAG is not paused and has room."""
    dag = dag_lock(dag.pk)
    if not dag.is_active:
        raise InvalidError(f"The DAG {dag.dag_id} is in no deployed file any more, so it cannot run.")
    version = current_version(dag)
    check_params(version.spec.params, wish.get("conf") or {})
    run = run_draft(dag=dag, version=version, **wish)
    run.revision = int(bool(skipping))  # One that has no revision is known to have no instances.
    # Not left to the unique keys: an INSERT would wait for whoever is updating the twin, who may wait for the DAG.
    twins = Q(run_id=run.run_id) | (Q(logical_date=run.logical_date) if run.logical_date else Q())
    if twin := dag.runs.filter(twins).values_list("run_id", flat=True).first():
        same = f"named {twin}" if twin == run.run_id else f"for {run.logical_date}"
        raise ConflictError(f"The DAG {dag.dag_id} already has a run {same}.")
    run.save()
    if skipping:
        progress.skip(run, skipping, "Its run was made for another task.")
    dag_schedule(dag)
    return run


def _checked_run_id(run_id: str) -> str:
    if not re.fullmatch(r"[\w.~:+-]+", run_id) or not run_id.strip(".~") or len(run_id) > limits.ID_LENGTH:
        raise InvalidError(
            f"A run's id may hold only letters, digits and _ . ~ : + -, up to {limits.ID_LENGTH} of them."
        )
    if run_id.startswith(f"{RunType.SCHEDULED}__"):
        raise InvalidError("A run's id may not begin with scheduled__, which is kept for the scheduler's runs.")
    return run_id


@transaction.atomic
def run_adopt(*, run_pk: int, old: Version, spec: DagSpec) -> None:
    """Move a run to the graph that its file gives now, which differs from the stored one."""
    run = DagRun.objects.select_for_update(no_key=True).get(pk=run_pk)
    dag = dag_lock(run.dag_id)
    if run.version_id != old.pk:
        return
    current = current_version(dag)
    if current.deployment == old.deployment and current.shape == spec.shape():
        run.version_id = current.pk
    else:
        version = version_new(dag, old.deployment, old.file, replace(old.spec, tasks=spec.tasks))
        version.save()
        run.version_id = version.pk
        if current.pk == old.pk:
            Dag.objects.filter(pk=dag.pk).update(version=version)
    run.revision += 1
    run.save(update_fields=["version", "revision"])
    if run.state == RunState.RUNNING:
        progress.refresh(run)
