"""The look-ups that the engine needs in a DAG, built once for each version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from dagyard_core import limits
from dagyard_core.spec import DagSpec, TaskSpec


def reachable(start: Iterable[str], edges: Mapping[str, Iterable[str]]) -> set[str]:
    """Every task that one or more edges lead to from `start`."""
    found: set[str] = set()
    stack = list(start)
    while stack:
        new = set(edges[stack.pop()]) - found
        found |= new
        stack += new
    return found


class Graph:
    """Raises ValueError if the tasks do not form an acyclic graph."""

    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec
        self.tasks: dict[str, TaskSpec] = {task.task_id: task for task in spec.tasks}
        self.children: dict[str, Sequence[str]] = {task.task_id: task.downstream for task in spec.tasks}
        self.parents: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        self.sources: dict[str, set[str]] = {}
        for task in self.tasks.values():
            self.sources[task.task_id] = set(task.expansion.sources()) if task.expansion else set()
            if unknown := [name for name in (*task.downstream, *self.sources[task.task_id]) if name not in self.tasks]:
                raise ValueError(f"Task {task.task_id!r} is linked to {unknown[0]!r}, which is not in {spec.dag_id!r}.")
            for child in task.downstream:
                self.parents[child].append(task.task_id)
        try:
            self.order = list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            raise ValueError(f"DAG {spec.dag_id!r} has a cycle: {' >> '.join(error.args[1])}.") from None

    def aligned(self, parent: str, child: str) -> bool:
        """Whether both are in one mapped group, so that each instance of the child follows only its own parent."""
        group = self.tasks[child].mapped_group
        return group is not None and group == self.tasks[parent].mapped_group

    def relatives(self, start: Iterable[tuple[str, int | None]], *, upstream: bool) -> set[tuple[str, int | None]]:
        """All that lies up or down from some instances. An index of None stands for every instance of a task."""
        edges = self.parents if upstream else self.children
        found: set[tuple[str, int | None]] = set()
        stack = [target for target in start if target[0] in self.tasks]
        while stack:
            task_id, index = stack.pop()
            new = {(other, index if self.aligned(task_id, other) else None) for other in edges[task_id]} - found
            found |= new
            stack += new
        return found

    @cached_property
    def leaves(self) -> list[str]:
        """The tasks whose states decide the run's."""
        counted = {task_id for task_id, task in self.tasks.items() if task.counts_for_run}
        leaves = [task_id for task_id in counted if counted.isdisjoint(self.children[task_id])]
        return leaves or [task_id for task_id, children in self.children.items() if not children]

    def _with_role(self, role: str, task_ids: Iterable[str]) -> list[str]:
        return [task_id for task_id in task_ids if self.tasks[task_id].role == role]

    def teardowns_of(self, setup: str) -> list[str]:
        return self._with_role("teardown", self.children[setup])

    @cached_property
    def setups(self) -> dict[str, list[str]]:
        """The setups that each task needs: it lies between one and its teardown, or after one that has none."""
        needs: dict[str, list[str]] = {}
        for setup in self._with_role("setup", self.tasks):
            scope = reachable([setup], self.children)
            if teardowns := self.teardowns_of(setup):
                scope &= reachable(teardowns, self.parents)
            for task_id in scope:
                needs.setdefault(task_id, []).append(setup)
        return needs

    @cached_property
    def awaited(self) -> dict[str, set[str]]:
        """What a task waits for besides its parents: its setups, or for a teardown all the work since its setups."""
        awaited = {task_id: set(setups) for task_id, setups in self.setups.items()}
        for teardown in self._with_role("teardown", self.tasks):
            since = reachable(self._with_role("setup", self.parents[teardown]), self.children)
            awaited[teardown] = since & reachable([teardown], self.parents)
        return {task_id: others.difference(self.parents[task_id]) for task_id, others in awaited.items()}

    @cached_property
    def awaiting(self) -> dict[str, list[str]]:
        awaiting: dict[str, list[str]] = {}
        for task_id, others in self.awaited.items():
            for other in others:
                awaiting.setdefault(other, []).append(task_id)
        return awaiting

    @cached_property
    def priorities(self) -> dict[str, int]:
        """Each task's own weight, plus those of all its descendants or ancestors where its rule says so."""
        weights = {task.task_id: task.priority_weight for task in self.tasks.values()}
        totals = {"absolute": weights, "downstream": _summed(self.order[::-1], self.children, weights)}
        if any(task.weight_rule == "upstream" for task in self.tasks.values()):
            totals["upstream"] = _summed(self.order, self.parents, weights)
        return {
            task_id: max(-limits.INTEGER, min(limits.INTEGER, totals[task.weight_rule][task_id]))
            for task_id, task in self.tasks.items()
        }


def _summed(order: list[str], edges: Mapping[str, Sequence[str]], weights: dict[str, int]) -> dict[str, int]:
    # Sets of tasks are bits of an integer: walking from each task would be quadratic in a long chain.
    reach: dict[str, int] = {}
    by_weight: dict[int, int] = {}
    for position, task_id in enumerate(order):
        bits = 1 << position
        by_weight[weights[task_id]] = by_weight.get(weights[task_id], 0) | bits
        for neighbour in edges[task_id]:
            bits |= reach[neighbour]
        reach[task_id] = bits
    planes = [
        (value, sum(members for weight, members in by_weight.items() if weight >> shift & 1))
        for shift, value in enumerate([*(1 << shift for shift in range(31)), -(1 << 31)])  # Two's complement.
    ]
    planes = [plane for plane in planes if plane[1]]
    return {
        task_id: sum(value * (bits & members).bit_count() for value, members in planes)
        for task_id, bits in reach.items()
    }
