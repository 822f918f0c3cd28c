"""Why something is not running, from the same rows and rules that the engine decides by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from django.utils import timezone

from apps.assets.models import Arrival
from apps.dags.models import Dag
from apps.dags.selectors import Version, version_get
from apps.pages import links
from apps.projects.models import Project
from apps.runs import claims
from apps.runs.models import DagRun, TaskInstance
from apps.runs.scheduling import occupancy
from dagyard.health import Worker, workers_if_known
from dagyard_core.admission import Obstacle
from dagyard_core.states import FAILURES, FINISHED

_NAMED = 5
_UNTIL = {
    "up_for_retry": "It failed, and will be tried again at",
    "up_for_reschedule": "It has given up its slot, and looks again at",
    "deferred": "It is deferred until its trigger fires, or at the latest",
}


class Reason(NamedTuple):
    words: str
    links: Sequence[tuple[str, str]] = ()
    moment: datetime | None = None

    @property
    def text(self) -> str:
        names = ", ".join(name for name, _ in self.links) if self.words.endswith(":") else ""
        return " ".join(filter(None, (self.words, names, self.moment.isoformat() if self.moment else "")))


def _paused(project: Project, dag: Dag) -> Reason:
    return Reason("The DAG is paused.", [("Unpause it", f"{project.url('dag_actions')}?do=unpause&dag={dag.dag_id}")])


def _at_its_limit(project: Project, dag: Dag) -> Reason:
    running = f"{project.url('runs')}?state=running&dag={dag.dag_id}"
    return Reason(f"The DAG is at its max_active_runs of {dag.max_active_runs}.", [("See those runs", running)])


def of_dag(project: Project, dag: Dag, version: Version) -> Reason | None:
    """None while it runs, unless it is behind its schedule."""
    runs, is_due = occupancy(dag, now := timezone.now()), bool(dag.next_run_after and dag.next_run_after <= now)
    if not dag.is_active:
        return Reason(
            "No deployed file defines this DAG any more. Its history is kept.",
            [("Deployments", project.url("deployments"))],
        )
    if project.is_halted:
        return Reason("The organization is suspended.")
    if dag.is_paused:
        return _paused(project, dag)
    if dag.schedule_error:
        return Reason(dag.schedule_error, [("Its code", project.url("dag_code", dag.dag_id))])
    if not runs.room(dag) and (is_due or runs.queued):
        return _at_its_limit(project, dag)
    if runs.running:
        return None
    if project.is_preview:
        return Reason("In a preview, it runs only when it is triggered.")
    if version.spec.assets and (is_due or not dag.next_run_after):
        arrived = set(Arrival.objects.filter(dag=dag, run=None).values_list("key", flat=True).distinct())
        lacking = [key.partition(":")[2] for key in sorted(version.spec.assets.all_keys() - arrived)]
        return Reason(
            "It waits for an update of:",
            [(name, f"{project.url('assets')}?{urlencode({'q': name})}") for name in lacking[:20]],
        )
    if dag.next_run_after or runs.next_queued:
        return Reason("Its next run is due at", moment=min(filter(None, (dag.next_run_after, runs.next_queued))))
    if version.spec.schedule.kind == "never":
        return Reason("It has no schedule, so it runs only when it is triggered.")
    if not dag.is_planned:
        return Reason("Its next run is being worked out.")
    return Reason(
        "Its schedule has no more dates" + (", since it ends at" if version.spec.latest else "."),
        moment=version.spec.latest,
    )


def of_run(project: Project, run: DagRun) -> Reason | None:
    if run.is_active and run.dag.is_paused:
        return _paused(project, run.dag)
    if run.state != "queued":
        return None
    if project.is_halted:
        return Reason("The organization is suspended.")
    if run.run_after > timezone.now():
        return Reason("It is dated in the future, and starts at", moment=run.run_after)
    if run.logical_date and not run.data_interval_end:
        return Reason(run.dag.schedule_error or "The DAG's timetable is being asked for its data interval.")
    if run.backfill_id:
        return Reason(
            "It waits for its turn in a backfill.", [("The backfill", project.url("backfills", run.dag.dag_id))]
        )
    return _at_its_limit(project, run.dag)


def _of_obstacle(project: Project, run: DagRun, obstacle: Obstacle | None, queue: str, workers: list[Worker]) -> Reason:
    if not obstacle:
        if workers and not any(worker.queues.has(queue) for worker in workers):
            return Reason(f"It is ready, but no running worker takes tasks of its queue “{queue}”.")
        return Reason("It is ready, and starts as soon as a worker has a slot.")
    places = {
        "quota": ("The quotas", project.organization.url("usage")),
        "run": ("That run", links.run_url(project, run.dag.dag_id, obstacle.run_id)),
        "tasks": ("What is running", f"{project.url('tasks')}?state=running"),
        "pool": ("The pools", project.url("pools")),
    }
    return Reason(obstacle.words, [places[obstacle.kind]])


def of_instances(project: Project, run: DagRun, instances: Sequence[TaskInstance]) -> Iterator[Reason | None]:
    states, graph = {each.state for each in instances}, version_get(run.version_id).graph
    obstacles = claims.obstacles(run) if "scheduled" in states and not run.dag.is_paused else {}
    workers = workers_if_known() if obstacles else []
    others: dict[str, set[str | None]] = defaultdict(set)
    for task_id, state in (
        run.instances.values_list("task_id", "state").distinct() if states & {None, "upstream_failed"} else ()
    ):
        others[task_id].add(state)
    here = links.run_url(project, run.dag.dag_id, run.run_id)

    def upstream(task_id: str, words: str, *, failed: bool) -> Reason | None:
        above = [*graph.parents.get(task_id, ()), *graph.awaited.get(task_id, ()), *graph.sources.get(task_id, ())]
        found = [
            each for each in dict.fromkeys(above) if (others[each] & FAILURES if failed else others[each] - FINISHED)
        ]
        named = [
            (each, (links.instances_url if graph.tasks[each].expansion else links.task_url)(here, each))
            for each in found[:_NAMED]
        ]
        return (
            Reason(
                words,
                named + [(f"{len(found) - _NAMED} more", f"{here}/graph?focus={task_id}")] * (len(found) > _NAMED),
            )
            if found
            else None
        )

    for each in instances:
        if each.state == "upstream_failed":
            yield upstream(each.task_id, "It did not run, because of:", failed=True)
        elif each.state in (*FINISHED, "running") or not run.is_active:
            yield None
        elif each.state == "awaiting_input":
            yield Reason(
                "It waits for a person.",
                [("Answer its question", f"{links.task_url(here, each.task_id)}/answer?map_index={each.map_index}")],
            )
        elif each.state in _UNTIL:
            yield (
                Reason(_UNTIL[each.state], moment=each.due_at)
                if each.due_at
                else Reason("It is deferred until its trigger fires.")
            )
        elif each.state == "restarting":
            yield Reason("It was cleared, and starts again once its last try has stopped.")
        elif each.state is None:
            yield upstream(each.task_id, "It waits for:", failed=False) or of_run(project, run)
        else:
            yield of_run(project, run) or _of_obstacle(project, run, obstacles.get(each.lane), each.queue, workers)
