"""Clearing task instances so that they run again, and marking their state by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from django.db import transaction
from django.db.models import Case, F, QuerySet, Value, When
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock, version_get
from apps.jobs.services import wake
from apps.runs import progress
from apps.runs.endings import Ending, instances_stop, runs_end
from apps.runs.models import DagRun, TaskInstance, XCom
from apps.runs.scheduling import dag_schedule
from dagyard_core.graph import Graph
from dagyard_core.states import FAILURES, RunState, TaskState

Target = tuple[str, int | None]  # A task, and one of its map indexes or all.


@dataclass(frozen=True)
class Selection:
    """Some instances in each of several runs. With no targets, all of them."""

    targets: Collection[Target] | None = None
    upstream: bool = False
    downstream: bool = False
    states: Collection[TaskState] | None = None
    with_setups: bool = False  # And their teardowns.

    def of(self, runs: Sequence[DagRun], graph: Graph) -> list[TaskInstance]:
        instances = TaskInstance.objects.filter(run__in=runs).order_by("run_id", "task_id", "map_index")
        if self.states is not None:
            instances = instances.filter(state__in=[state.value for state in self.states])
        if self.targets is None:
            return list(instances)
        wanted = set(self.targets)
        for upstream, chosen in ((True, self.upstream), (False, self.downstream)):
            if chosen:
                wanted |= graph.relatives(self.targets, upstream=upstream)
        if self.with_setups:
            setups = {setup for task_id, _ in wanted for setup in graph.setups.get(task_id, ())}
            own = {task_id for task_id, _ in wanted if task_id in graph.tasks and graph.tasks[task_id].role == "setup"}
            teardowns = {teardown for setup in setups | own for teardown in graph.teardowns_of(setup)}
            wanted |= {(task_id, None) for task_id in setups | teardowns}
        return [
            instance
            for instance in instances.filter(task_id__in={task_id for task_id, _ in wanted})
            if not wanted.isdisjoint({(instance.task_id, None), (instance.task_id, instance.map_index)})
        ]


def _lock(runs: QuerySet[DagRun]) -> list[DagRun]:
    return list(runs.select_for_update(no_key=True).order_by("pk"))


def _rows(instances: Iterable[TaskInstance]) -> QuerySet[TaskInstance]:
    return TaskInstance.objects.filter(pk__in=[instance.pk for instance in instances])


@transaction.atomic
def instances_clear(
    *, dag: Dag, runs: QuerySet[DagRun], selection: Selection, newest_version: bool = True, dry_run: bool = False
) -> list[TaskInstance]:
    """Returns the instances as they were. One that is running is stopped, and runs again only once it has."""
    locked = list(runs) if dry_run else _lock(runs)
    instances = replace(selection, with_setups=True).of(locked, current_version(dag).graph)
    if not dry_run:
        _reset(instances, current_version(dag).deployment.dialect)
        touched = {instance.run_id for instance in instances}
        whole = selection == Selection()
        _resume(dag, [run for run in locked if whole or run.pk in touched], newest_version=newest_version)
    return instances


@transaction.atomic
def instances_mark(
    *, dag: Dag, runs: QuerySet[DagRun], selection: Selection, state: TaskState, dry_run: bool = False
) -> list[TaskInstance]:
    """Returns the instances that change. Failures downstream of them are cleared, so that their runs go on."""
    locked, version = list(runs) if dry_run else _lock(runs), current_version(dag)
    instances = [instance for instance in selection.of(locked, version.graph) if instance.state != state]
    if dry_run:
        return instances
    _rows(instances).update(
        state=state.value, due_at=None, deferral=None, ended_at=timezone.now(), error="", try_is_open=False
    )
    marked: dict[int, list[TaskInstance]] = defaultdict(list)
    for instance in instances:
        instance.state = state.value
        marked[instance.run_id].append(instance)
    for run in (run for run in locked if run.pk in marked):
        targets = [(instance.task_id, instance.map_index) for instance in marked[run.pk]]
        blocked = Selection(version.graph.relatives(targets, upstream=False), states=FAILURES).of([run], version.graph)
        _reset(set(blocked).difference(marked[run.pk]), version.deployment.dialect)
    _resume(dag, [run for run in locked if run.pk in marked], newest_version=False)
    return instances


@transaction.atomic
def run_mark(*, run: DagRun, state: RunState) -> None:
    """Success marks every task so. Failure fails those that have begun and skips the rest. Queued runs it again."""
    (run,) = _lock(DagRun.objects.filter(pk=run.pk))
    if state == RunState.QUEUED:
        _resume(run.dag, [run], newest_version=False)
        return
    if state == RunState.SUCCESS:
        run.instances.filter(state__in=[*FAILURES, TaskState.SKIPPED]).update(state=TaskState.SUCCESS.value, error="")
        begun = rest = TaskState.SUCCESS
    else:
        begun, rest = TaskState.FAILED, TaskState.SKIPPED
    reason = "" if state == RunState.SUCCESS else "Its run was marked as failed."
    instances_stop(run.pk, begun=begun, ready=rest, waiting=rest, reason=reason)
    DagRun.objects.filter(pk=run.pk).update(edits=F("edits") + 1)
    runs_end([Ending(run.pk, version_get(run.version_id), state, None)])
    wake("dispatch")


def _reset(instances: Collection[TaskInstance], dialect: int) -> None:
    rows = _rows(instances).filter(state__isnull=False)
    if dialect == 3:
        XCom.objects.filter(instance__in=rows).delete()
    # A try that was cut short between two pokes keeps its number and its log. Airflow 3 numbers the next one at once.
    rows.filter(try_is_open=True, log_size__gt=0, lease=None).update(try_is_open=False)
    if dialect == 3:
        rows.filter(try_is_open=False, lease=None).update(try_number=F("try_number") + 1, try_is_open=True, log_size=0)
    rows.filter(lease=None).update(started_at=None)
    rows.update(
        state=Case(When(lease__isnull=False, then=Value(TaskState.RESTARTING.value)), default=None),
        first_started_at=None,
        ended_at=None,
        due_at=None,
        deferral=None,
        reschedules=0,
        error="",
        result_length=None,
        skips=None,
    )


def _resume(dag: Dag, runs: list[DagRun], *, newest_version: bool) -> None:
    """Finished runs queue again, and so wait their turn under max_active_runs."""
    dag = dag_lock(dag.pk)
    for run in runs:
        run.revision, run.edits = run.revision + 1, run.edits + 1
        if newest_version:
            run.version_id = current_version(dag).pk
        if not run.is_active:
            run.state, run.queued_at, run.started_at, run.ended_at = RunState.QUEUED.value, timezone.now(), None, None
        run.save(update_fields=["revision", "edits", "version", "state", "queued_at", "started_at", "ended_at"])
        if run.state == RunState.RUNNING:
            progress.refresh(run)
    dag_schedule(dag_lock(dag.pk))
    wake("check_leases")
    wake("dispatch")  # A later run may depend on this past.
