"""Which ready tasks start now, and why the others wait."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Queues(NamedTuple):
    """The tasks that a worker takes, by the queue that each names."""

    only: Sequence[str] = ()
    but: Sequence[str] = ()

    def has(self, queue: str) -> bool:
        return queue not in self.but and (not self.only or queue in self.only)

    def __str__(self) -> str:
        which = f"the queues {', '.join(self.only)}" if self.only else "every queue"
        return which + (f" but {', '.join(self.but)}" if self.but else "")


class Seat(NamedTuple):
    """What a running task counts against."""

    organization: int
    project: int
    dag: int
    run: int
    pool: str
    pool_slots: int
    task_id: str = ""


@dataclass(frozen=True)
class Limits:
    organization: int
    active_tasks: int
    active_tasks_per_run: bool  # Airflow 3 counts max_active_tasks in each run, Airflow 2 over the DAG.
    pool: int | None  # None if there is no such pool, -1 if it has no limit.
    project: int = 0  # 0 if it has no limit.
    task_in_dag: int | None = None
    task_in_run: int | None = None
    unfinished_past: str | None = None  # The earlier run that it depends on, while that holds it back.
    standstill: str | None = None  # Why nothing of the project may run.


class Candidate(NamedTuple):
    pk: int
    priority: int
    seat: Seat
    limits: Limits


class Usage:
    def __init__(self, running: Iterable[Seat] = ()) -> None:
        self.organizations: Counter[int] = Counter()
        self.projects: Counter[int] = Counter()
        self.dags: Counter[int] = Counter()
        self.runs: Counter[int] = Counter()
        self.pools: Counter[tuple[int, str]] = Counter()
        self.tasks_in_dags: Counter[tuple[int, str]] = Counter()
        self.tasks_in_runs: Counter[tuple[int, str]] = Counter()
        for seat in running:
            self.take(seat)

    def take(self, seat: Seat) -> None:
        self.organizations[seat.organization] += 1
        self.projects[seat.project] += 1
        self.dags[seat.dag] += 1
        self.runs[seat.run] += 1
        self.pools[seat.project, seat.pool] += seat.pool_slots
        self.tasks_in_dags[seat.dag, seat.task_id] += 1
        self.tasks_in_runs[seat.run, seat.task_id] += 1


class Obstacle(NamedTuple):
    kind: Literal["quota", "run", "tasks", "pool"]  # Where to look.
    words: str
    run_id: str = ""


def obstacle(candidate: Candidate, usage: Usage) -> Obstacle | None:
    """Why a ready task may not start, in the words that its page shows; None if it may."""
    seat, limits = candidate.seat, candidate.limits
    if limits.standstill:
        return Obstacle("quota", limits.standstill)
    if limits.unfinished_past:
        return Obstacle(
            "run",
            f"It depends on the past, and its part of the run {limits.unfinished_past} has not succeeded.",
            limits.unfinished_past,
        )
    if limits.task_in_dag is not None and usage.tasks_in_dags[seat.dag, seat.task_id] >= limits.task_in_dag:
        return Obstacle("tasks", f"The task is at its max_active_tis_per_dag of {limits.task_in_dag}.")
    if limits.task_in_run is not None and usage.tasks_in_runs[seat.run, seat.task_id] >= limits.task_in_run:
        return Obstacle("tasks", f"The task is at its max_active_tis_per_dagrun of {limits.task_in_run}.")
    if limits.pool is None:
        return Obstacle("pool", f"Its pool “{seat.pool}” does not exist.")
    if 0 <= limits.pool < (used := usage.pools[seat.project, seat.pool]) + seat.pool_slots:
        return Obstacle(
            "pool",
            f"It needs {seat.pool_slots} of the {limits.pool} slots of the pool “{seat.pool}”, and {used} are taken.",
        )
    if (usage.runs[seat.run] if limits.active_tasks_per_run else usage.dags[seat.dag]) >= limits.active_tasks:
        return Obstacle("tasks", f"The DAG is at its max_active_tasks of {limits.active_tasks}.")
    if 0 < limits.project <= usage.projects[seat.project]:
        return Obstacle("tasks", f"The project is at its [core] parallelism of {limits.project}.")
    if usage.organizations[seat.organization] >= limits.organization:
        return Obstacle("quota", f"The organization is at its limit of {limits.organization} running tasks.")
    return None


def admit(candidates: Iterable[Candidate], usage: Usage, slots: int, reserve: int = 0) -> list[Candidate]:
    """Fill `slots`: each goes to the organization that runs least, then likewise to a project, then by priority.

    The last `reserve` go only to organizations that run nothing, so that others' long tasks cannot keep them out.
    """
    queues: dict[int, dict[int, list[Candidate]]] = defaultdict(lambda: defaultdict(list))
    for candidate in sorted(candidates, key=lambda each: (each.priority, -each.seat.run, -each.pk)):
        queues[candidate.seat.organization][candidate.seat.project].append(candidate)

    def turn(organization: int) -> tuple[int, int, int]:
        oldest = min(queue[-1].pk for queue in queues[organization].values())
        return usage.organizations[organization], oldest, organization

    turns = sorted(map(turn, queues))
    admitted: list[Candidate] = []
    while turns and len(admitted) < slots:
        running, _, organization = heapq.heappop(turns)
        if running and slots - len(admitted) <= reserve:
            break
        projects = queues[organization]
        project = min(projects, key=lambda each: (usage.projects[each], projects[each][-1].pk))
        queue = projects[project]
        while queue:
            if obstacle(candidate := queue.pop(), usage) is None:
                usage.take(candidate.seat)
                admitted.append(candidate)
                break
        if not queue:
            del projects[project]
        if projects:
            heapq.heappush(turns, turn(organization))
    return admitted
