"""What people do with backfills."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Count
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock
from apps.jobs.errands import errand_run
from apps.runs.backfilling import reason_to_pass
from apps.runs.models import Backfill, BackfillDate, DagRun
from apps.runs.params import check_params
from apps.runs.scheduling import dag_schedule
from apps.runs.starting import run_for
from dagyard.errors import ConflictError, InvalidError
from dagyard_core import timetables
from dagyard_core.states import RunType
from dagyard_core.timetables import Slot
from dagyard_core.wire import Planned


@dataclass(frozen=True)
class Wish:
    from_date: datetime
    to_date: datetime
    max_active_runs: int
    reprocess: str = Backfill.Reprocess.NONE
    backwards: bool = False
    conf: dict[str, Any] | None = None
    newest_version: bool = True


def _slots(dag: Dag, wish: Wish) -> list[Slot]:
    version, now = current_version(dag), timezone.now()
    if not dag.is_active:
        raise InvalidError(f"The DAG {dag.dag_id} is in no deployed file any more, so it cannot run.")
    if version.spec.schedule.kind in ("never", "once", "continuous"):
        raise InvalidError(f"The DAG {dag.dag_id} has no schedule that repeats, so there are no dates to fill.")
    if wish.from_date > wish.to_date:
        raise InvalidError("The backfill's first date is after its last.")
    if wish.backwards and any(task.depends_on_past for task in version.spec.tasks):
        raise InvalidError("A DAG whose tasks depend on the past cannot be backfilled backwards.")
    check_params(version.spec.params, wish.conf or {})
    if version.spec.schedule.kind == "custom":
        planned = errand_run(version, "list_dates", Planned, first=wish.from_date, last=wish.to_date)
        if planned.problem:
            raise InvalidError(planned.problem.message)
        slots = planned.due
    else:
        try:
            slots = timetables.between(version.timetable(), wish.from_date, wish.to_date, now)
        except (ValueError, OverflowError) as error:
            raise InvalidError(str(error)) from None
    return slots[::-1] if wish.backwards else slots


def backfill_preview(*, dag: Dag, wish: Wish) -> list[DagRun]:
    """The runs that it would make or run again, not saved."""
    version, now = current_version(dag), timezone.now()
    runs = [run_for(dag, version, slot, RunType.BACKFILL_JOB, now) for slot in _slots(dag, wish)]
    column = "partition_key" if version.spec.schedule.key_format else "logical_date"
    found = dag.runs.filter(**{f"{column}__in": [getattr(run, column) for run in runs]}).only("dag", "state", column)
    old = {getattr(run, column): run for run in found.order_by("pk")}
    return [run for run in runs if not reason_to_pass(old.get(getattr(run, column)), wish.reprocess)]


def backfill_create(*, dag: Dag, wish: Wish) -> Backfill:
    if not (slots := _slots(dag, wish)):
        raise InvalidError("The DAG's schedule has no date in that range whose time has come.")
    fields = {name: value for name, value in vars(wish).items() if name != "backwards"}
    with transaction.atomic():
        try:
            backfill = Backfill.objects.create(project_id=dag.project_id, dag=dag, **fields)
        except IntegrityError:
            raise ConflictError(f"The DAG {dag.dag_id} has a backfill under way. Wait for it, or cancel it.") from None
        dates = (
            BackfillDate(project_id=dag.project_id, backfill=backfill, run_after=run_after, start=start, end=end)
            for run_after, (start, end) in slots
        )
        BackfillDate.objects.bulk_create(dates, batch_size=2000)
        dag_schedule(dag_lock(dag.pk))
    backfill.refresh_from_db()
    return backfill


@transaction.atomic
def backfill_steer(*, backfill: Backfill, action: str) -> Backfill:
    """`pause`, `unpause` or `cancel`. Runs that have started go on to their end."""
    dag = dag_lock(backfill.dag_id)
    backfill.refresh_from_db()
    if backfill.completed_at:
        raise ConflictError("The backfill has already ended.")
    backfill.is_paused = action != "unpause"
    if action == "cancel":
        backfill.dates.filter(is_waiting=True).update(is_waiting=False, reason="cancelled")
        backfill.completed_at = timezone.now()
    backfill.save()
    dag_schedule(dag)
    return backfill


def backfill_progress(backfill: Backfill) -> Counter[str]:
    """How many of its dates have a run in each state, were passed over for each reason, or are `waiting`."""
    rows = backfill.dates.values_list(Coalesce("run__state", "reason")).annotate(Count("pk"))
    return Counter({state or "waiting": count for state, count in rows})
