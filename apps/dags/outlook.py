"""What a DAG's schedule would do next."""

from __future__ import annotations

from typing import NamedTuple

from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.jobs.errands import errand_run
from dagyard.errors import InvalidError
from dagyard_core import timetables
from dagyard_core.timetables import Slot
from dagyard_core.wire import Planned


class Backlog(NamedTuple):
    runs: int
    is_more: bool
    first: Slot | None


def coming(dag: Dag, count: int, *, skipping: bool = False) -> list[Slot]:
    """With `skipping`, as if it had no catch-up."""
    version = current_version(dag)
    window = version.window._replace(catchup=version.spec.catchup and not skipping)
    if version.spec.schedule.kind == "custom":
        planned = errand_run(
            version, "look_ahead", Planned, last=dag.last_interval, count=count, catchup=window.catchup
        )
        if planned.problem:
            raise InvalidError(f"The timetable failed: {planned.problem.message}")
        return planned.due[:count]
    try:
        return timetables.ahead(version.timetable(), window, dag.last_interval, count, timezone.now())
    except (ValueError, OverflowError) as error:
        raise InvalidError(f"The next run cannot be worked out: {error}") from None


def backlog(dag: Dag, most: int) -> Backlog:
    """The runs that unpausing it would start, counted up to `most`."""
    version, now = current_version(dag), timezone.now()
    if version.project.is_preview or version.spec.schedule.kind == "never":
        return Backlog(0, False, None)
    due: list[Slot] = []
    for count in (2, most + 1) if version.spec.catchup and version.spec.schedule.kind != "continuous" else (1,):
        if len(due := [slot for slot in coming(dag, count) if slot.run_after <= now]) < count:
            break
    return Backlog(min(len(due), most), len(due) > most, due[0] if due else None)
