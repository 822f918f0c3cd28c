"""One run's state machine: told that an instance has ended, it decides what happens to the others."""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from dagyard_core import limits
from dagyard_core.graph import Graph
from dagyard_core.spec import Expansion, TaskSpec
from dagyard_core.states import FAILURES, FINISHED, RunState, TaskState
from dagyard_core.trigger_rules import BLOCK, RUN, SKIP, TriggerRule, verdict

UNMAPPED = -1


class Instance(NamedTuple):
    task_id: str
    map_index: int
    state: TaskState | None
    length: int | None = None  # Of its result: None if it gave none, -1 if that is not a collection.
    skips: Sequence[str] | None = None  # The tasks that it chose to skip, as a branch does.


@dataclass
class Changes:
    """What the store must write. `expanded` comes first: those tasks' unmapped rows become their index 0."""

    expanded: list[str] = field(default_factory=list)
    states: dict[tuple[str, int], TaskState | None] = field(default_factory=dict)
    reasons: dict[tuple[str, int], str] = field(default_factory=dict)


class Progress:
    """The cost of `record` follows the number of the task's neighbours, whatever the size of the run."""

    def __init__(self, graph: Graph, instances: Iterable[Instance], logical_date: datetime | None = None) -> None:
        self._graph = graph
        self._states: dict[str, dict[int, TaskState | None]] = defaultdict(dict)
        self._waiting: dict[str, set[int]] = defaultdict(set)
        self._lengths: dict[str, dict[int, int]] = defaultdict(dict)
        self._skipped: set[tuple[str, int]] = set()
        # The final states among a task's own instances, with None for the unfinished, and the same over its parents.
        self._tally: dict[str, Counter[TaskState | None]] = defaultdict(Counter)
        self._inflow: dict[str, Counter[TaskState | None]] = defaultdict(Counter)
        self._sized: set[str] = set()
        self._active = 0
        self._changes = Changes()
        self._agenda: deque[tuple[str, int | None]] = deque((task_id, None) for task_id in graph.order)
        for instance in instances:
            if instance.task_id in graph.tasks:
                # What it skipped further down was decided when it ended. After a clear, only its children stay so.
                children = set(graph.children[instance.task_id]) if instance.skips else set()
                self.record(instance._replace(skips=[each for each in instance.skips or () if each in children]))
            elif instance.state not in FINISHED:
                self._changes.states[instance.task_id, instance.map_index] = TaskState.REMOVED
        for task in graph.tasks.values():
            self._reconcile(task, logical_date)

    def record(self, instance: Instance) -> None:
        """Take in a state that is already stored."""
        task_id, index = instance.task_id, instance.map_index
        if task_id not in self._graph.tasks:
            return
        self._set(task_id, index, instance.state)
        if instance.state == TaskState.SUCCESS:
            if instance.length is not None:
                self._lengths[task_id][index] = instance.length
            for skipped in instance.skips or ():
                if skipped in self._graph.tasks:
                    aligned = self._graph.aligned(task_id, skipped)
                    self._skipped.add((skipped, index if aligned else UNMAPPED))
                    self._agenda.appendleft((skipped, index if aligned else None))

    def advance(self) -> Changes:
        """Decide all that follows from what was recorded."""
        while self._agenda:
            self._review(*self._agenda.popleft())
        changes, self._changes = self._changes, Changes()
        return changes

    def outcome(self) -> RunState | None:
        """How the run ended, or None while it goes on. Valid after `advance`."""
        if self._active:
            return None
        stuck = any(self._waiting.values())  # Their parents are outside their own dates, so never come.
        failed = any(not FAILURES.isdisjoint(self._tally[leaf]) for leaf in self._graph.leaves)
        return RunState.FAILED if stuck or failed else RunState.SUCCESS

    def _reconcile(self, task: TaskSpec, date: datetime | None) -> None:
        """Give a task the instances that this version of the DAG calls for."""
        states = self._states[task.task_id]
        if not task.expansion:
            for index in [index for index in states if index != UNMAPPED and states[index] != TaskState.REMOVED]:
                self._decide(task.task_id, index, TaskState.REMOVED)
        if any(state != TaskState.REMOVED for state in states.values()):
            return
        if date is None or (task.start_date or date) <= date <= (task.end_date or date):
            self._decide(task.task_id, UNMAPPED, None)
        else:
            self._count(task.task_id, None, 1)

    def _count(self, task_id: str, state: TaskState | None, step: int) -> None:
        if state == TaskState.REMOVED:
            return
        final = state if state in FINISHED else None
        if not _add(self._tally[task_id], final, step):
            return
        self._agenda += ((other, None) for other in self._graph.awaiting.get(task_id, ()))
        for child in self._graph.children[task_id]:
            if self._graph.aligned(task_id, child):
                if child not in self._sized:
                    self._agenda.append((child, None))
            elif _add(self._inflow[child], final, step) or task_id in self._graph.sources[child]:
                self._agenda.append((child, None))

    def _set(self, task_id: str, index: int, state: TaskState | None) -> None:
        self._count(task_id, state, 1)  # Before the old state leaves, so that a tally is never seen empty.
        self._forget(task_id, index)
        self._states[task_id][index] = state
        if state is None:
            self._waiting[task_id].add(index)
            self._agenda.append((task_id, index))
        elif state not in FINISHED:
            self._active += 1
        elif self._graph.tasks[task_id].mapped_group:
            self._agenda += ((child, index) for child in self._graph.children[task_id] if child in self._sized)

    def _forget(self, task_id: str, index: int) -> None:
        if index in self._states[task_id]:
            state = self._states[task_id].pop(index)
            self._count(task_id, state, -1)
            self._waiting[task_id].discard(index)
            self._lengths[task_id].pop(index, None)
            self._active -= state is not None and state not in FINISHED

    def _decide(self, task_id: str, index: int, state: TaskState | None, reason: str = "") -> None:
        self._set(task_id, index, state)
        self._changes.states[task_id, index] = state
        if reason:
            self._changes.reasons[task_id, index] = reason

    def _review(self, task_id: str, only: int | None) -> None:
        task, waiting = self._graph.tasks[task_id], self._waiting[task_id]
        if not waiting or (only is not None and only not in waiting):
            return
        if task.expansion and task_id not in self._sized:
            if not self._expand(task, task.expansion):
                return
            only = None
        if not task.mapped_group and self._verdict(task, None) is None:
            return
        for index in sorted(waiting) if only is None else [only]:
            if state := self._verdict(task, index):
                self._decide(task_id, index, TaskState.SUCCESS if state == RUN and task.instant else state)

    def _verdict(self, task: TaskSpec, index: int | None) -> TaskState | None:
        """For one instance, or with no index for the task as a whole."""
        if (task.task_id, UNMAPPED) in self._skipped or (task.task_id, index) in self._skipped:
            return SKIP
        upstream = set(self._inflow[task.task_id])
        for parent in self._graph.parents[task.task_id] if task.mapped_group else ():
            if not self._graph.aligned(parent, task.task_id):
                continue
            if index is None:
                upstream.update(self._tally[parent])
                continue
            states = self._states[parent]
            state = states.get(index, states.get(UNMAPPED))
            if state != TaskState.REMOVED:
                upstream.add(state if state in FINISHED else None)
        state = verdict(task.trigger_rule, upstream)
        if task.task_id not in self._graph.awaited:
            return state
        awaited = self._among(self._graph.awaited[task.task_id])
        if task.role != "teardown":
            return state if (ready := verdict(TriggerRule.ALL_SUCCESS, awaited)) == RUN else ready
        if state != RUN or None in awaited:
            return None if state == RUN else state
        setups = (parent for parent in self._graph.parents[task.task_id] if self._graph.tasks[parent].role == "setup")
        return verdict(TriggerRule.ONE_SUCCESS, self._among(setups))

    def _among(self, task_ids: Iterable[str]) -> set[TaskState | None]:
        return {state for task_id in task_ids for state in self._tally[task_id]}

    def _expand(self, task: TaskSpec, expansion: Expansion) -> bool:
        """Give a mapped task its instances. False if their number is not known yet, or never will be."""
        sources = self._graph.sources[task.task_id]
        whole = self._verdict(task, None)
        known = all(None not in self._tally[source] for source in sources)
        length = self._length(expansion) if known else None
        if length is not None and length <= limits.MAP_LENGTH and (whole == RUN or task.mapped_group or not sources):
            self._resize(task.task_id, length)
            return True
        reason = ""
        if whole in (SKIP, BLOCK):
            state = whole
        elif whole is None or not known:
            return False
        elif length is not None:
            state = TaskState.FAILED
            reason = f"The task maps over {length:,} items; the limit is {limits.MAP_LENGTH:,}."
        elif all(set(self._tally[source]) <= {TaskState.SUCCESS} for source in sources):
            state, reason = (
                BLOCK,
                f"There is no list or dict to map over in the result of {', '.join(sorted(sources))}.",
            )
        else:
            state = BLOCK if any(not FAILURES.isdisjoint(self._tally[source]) for source in sources) else SKIP
        for index in sorted(self._waiting[task.task_id]):
            self._decide(task.task_id, index, state, reason)
        return False

    def _length(self, expansion: Expansion) -> int | None:
        if expansion.kind == "count":
            return expansion.count
        if expansion.kind == "result":
            lengths = self._lengths[expansion.task_id]
            if self._graph.tasks[expansion.task_id].expansion:
                return len(lengths)
            return lengths[UNMAPPED] if lengths.get(UNMAPPED, -1) >= 0 else None
        parts = [length for part in expansion.parts if (length := self._length(part)) is not None]
        if not parts or len(parts) < len(expansion.parts):
            return None
        if expansion.kind == "product":
            return math.prod(parts)
        return sum(parts) if expansion.kind == "concat" else min(parts) if expansion.kind == "zip" else max(parts)

    def _resize(self, task_id: str, length: int) -> None:
        states = self._states[task_id]
        self._sized.add(task_id)
        if length > 0 and UNMAPPED in states and 0 not in states:
            if self._changes.states.pop((task_id, UNMAPPED), "stored") == "stored":
                self._changes.expanded.append(task_id)
            self._decide(task_id, 0, None)
            self._forget(task_id, UNMAPPED)
        for index in range(length):
            if states.get(index, TaskState.REMOVED) == TaskState.REMOVED:
                self._decide(task_id, index, None)
        if length <= 0:
            self._decide(task_id, UNMAPPED, SKIP)
        for index, state in list(states.items()):
            surplus = length > 0 if index == UNMAPPED else index >= length
            if surplus and state != TaskState.REMOVED:
                self._decide(task_id, index, TaskState.REMOVED)


def _add(counter: Counter[TaskState | None], key: TaskState | None, step: int) -> bool:
    """Change a count, and say whether its key came or went."""
    counter[key] += step
    if counter[key]:
        return step > 0 and counter[key] == 1
    del counter[key]
    return True
