"""Clearing task instances so that they run again, and marking their state by hand."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock, version_get
from apps.jobs.services import wake
from apps.runs import progress
from apps.runs.endings import Ending, instances_stop, runs_end
from apps.runs.models import DagRun, TaskInstance, XCom
from apps.runs.resets import instances_reset, run_reopen
from apps.runs.scheduling import dag_schedule
from dagyard.errors import InvalidError
from dagyard_core.graph import Graph
from dagyard_core.states import FAILURES, RunState, TaskState
from dagyard_core.wire import MARKS_KEY

Target = tuple[str, int | None]  # A task, and one of its map indexes or all.


@dataclass(frozen=True)
class Selection:
    """Some instances in each of several runs. With no targets, all of them."""

    targets: Collection[Target] | None = None
    upstream: bool = False
    downstream: bool = False
    states: Collection[TaskState] | None = None
    with_setups: bool = False  # And their teardowns.
    follows_markers: bool = False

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


def runs_around(run: DagRun, *, past: bool, future: bool) -> QuerySet[DagRun]:
    chosen = Q(pk=run.pk)
    for is_wanted, lookup in ((past, "logical_date__lt"), (future, "logical_date__gt")):
        if is_wanted:
            if not run.logical_date:
                raise InvalidError("Only a run that has a logical date has a past and a future.")
            chosen |= Q(**{lookup: run.logical_date})
    return DagRun.objects.filter(chosen, dag=run.dag_id)


def _lock(runs: QuerySet[DagRun]) -> list[DagRun]:
    return list(runs.select_for_update(no_key=True).order_by("pk"))


@transaction.atomic
def runs_update(runs: QuerySet[DagRun], **fields: str | None) -> int:
    """One UPDATE alone would lock them in any order."""
    return DagRun.objects.filter(pk__in=[run.pk for run in _lock(runs)]).update(**fields)


def _rows(instances: Iterable[TaskInstance]) -> QuerySet[TaskInstance]:
    return TaskInstance.objects.filter(pk__in=[instance.pk for instance in instances])


def instances_clear(
    *, dag: Dag, runs: QuerySet[DagRun], selection: Selection, newest_version: bool = True, dry_run: bool = False
) -> list[TaskInstance]:
    """Returns the instances as they were. One that is running is stopped, and runs again only once it has.

    To follow an ExternalTaskMarker is to clear the task that it names too, and all downstream of that. Each DAG has
    a transaction of its own, since runs cannot be locked after a DAG.
    """
    cleared, marks = _clear(dag, runs, selection, newest_version, dry_run)
    followed: set[str] = set()
    while marks:
        if (mark := marks.pop()) not in followed:
            followed.add(mark)
            if target := _marked_by(mark):
                more, further = _clear(*target, newest_version, dry_run)
                cleared, marks = cleared + more, marks + further
    return list(dict.fromkeys(cleared))


def _marked_by(mark: str) -> tuple[Dag, QuerySet[DagRun], Selection] | None:
    with suppress(Dag.DoesNotExist, ValueError, TypeError):  # Any task can push an XCom of that key.
        dag_id, task_id, date = map(str, json.loads(mark))
        dag = Dag.objects.get(dag_id=dag_id)
        runs = dag.runs.filter(logical_date=datetime.fromisoformat(date))
        return dag, runs, Selection([(task_id, None)], downstream=True, follows_markers=True)
    return None


@transaction.atomic
def _clear(
    dag: Dag, runs: QuerySet[DagRun], selection: Selection, newest_version: bool, dry_run: bool
) -> tuple[list[TaskInstance], list[str]]:
    locked, version = list(runs) if dry_run else _lock(runs), current_version(dag)
    instances = replace(selection, with_setups=True).of(locked, version.graph)
    marks = XCom.objects.filter(instance__in=_rows(instances), key=MARKS_KEY).values_list("value", flat=True)
    found = instances, list(marks) if selection.follows_markers else []
    if not dry_run:
        instances_reset(_rows(instances), version.deployment.dialect)
        touched = {instance.run_id for instance in instances}
        if whole := selection.targets is None and selection.states is None:
            _rows(instances).exclude(loop=None).update(loop=None)
        _resume(dag, [run for run in locked if whole or run.pk in touched], newest_version=newest_version)
    return found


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
    resumed = []
    for run in (run for run in locked if run.pk in marked):
        targets = [(instance.task_id, instance.map_index) for instance in marked[run.pk]]
        blocked = Selection(version.graph.relatives(targets, upstream=False), states=FAILURES).of([run], version.graph)
        freed = set(blocked).difference(marked[run.pk])
        instances_reset(_rows(freed), version.deployment.dialect)
        if freed or run.is_active:  # As in Airflow, a run that has ended keeps its state if nothing is left to run.
            resumed.append(run)
    _resume(dag, resumed, newest_version=False)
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


def _resume(dag: Dag, runs: list[DagRun], *, newest_version: bool) -> None:
    dag = dag_lock(dag.pk)
    for run in runs:
        run_reopen(run, dag.version_id if newest_version else None)
        if run.state == RunState.RUNNING:
            progress.refresh(run)
    dag_schedule(dag_lock(dag.pk))
    wake("check_leases")
    wake("dispatch")  # A later run may depend on this past.
