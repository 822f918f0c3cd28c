"""A task group that is run again and again. Each iteration is one more try of its tasks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow.exceptions import AirflowFailException
from airflow.models.baseoperator import BaseOperator
from airflow.serialization.tagged import decode, encode
from airflow.utils.operator_helpers import determine_kwargs
from airflow.utils.task_group import TaskGroup, unused_id
from dagyard_core.wire import Repeat
from dagyard_runner import host


@dataclass(frozen=True)
class LoopDecision:
    stop: bool
    reason: str | None = None


class LoopGateOperator(BaseOperator):
    """Follows the loop's last task, and either lets the run go on or has the group start over."""

    def __init__(self, *, group: TaskGroup, max_iterations: int, until: Callable[..., Any] | None) -> None:
        if not isinstance(max_iterations, int) or max_iterations < 1:
            raise ValueError(f"max_iterations of {group.group_id!r} must be a whole number above zero.")
        if group.mapped_group or group.loop_gate:
            raise NotImplementedError(f"The loop {group.group_id!r} is inside a loop or a mapped task group.")
        if len(group.leaves) != 1:
            raise ValueError(f"The loop {group.group_id!r} must end in one task, not {len(group.leaves)}.")
        (self.last,) = group.leaves
        name = getattr(until, "__name__", "")
        task_id = unused_id(name if name.isidentifier() else "__loop_gate", group, group.dag.used_ids)
        super().__init__(task_id=task_id, task_group=group)
        self.group, self.max_iterations, self.until = group, max_iterations, until
        self.last.add_child(self)
        group.gate = self

    def execute(self, context: Any) -> None:
        loop: Loop = context["loop"]
        is_last = loop.index >= self.max_iterations
        verdict = self.until(**determine_kwargs(self.until, (), context)) if self.until else is_last
        decision = verdict if isinstance(verdict, LoopDecision) else LoopDecision(verdict)
        if not isinstance(decision.stop, bool):
            raise AirflowFailException(f"`until` must give a bool or a LoopDecision, not {verdict!r}.")
        print(f"Iteration {loop.index}: {'stop' if decision.stop else 'go on'}. {decision.reason or ''}")
        if decision.stop:
            return
        if is_last:
            raise AirflowFailException(f"The loop's condition is still false after {loop.index} iterations.")
        context["ti"].repeat = Repeat([task.task_id for task in self.group], encode([loop.index + 1, loop.result]))


class Loop:
    """`loop` in the context."""

    def __init__(self, gate: LoopGateOperator, context: Any) -> None:
        self._gate, self._context, self.max_iterations = gate, context, gate.max_iterations
        memory = host.ask("loop_memory", gate=gate.task_id)
        known: Any = decode(memory) if memory else (1, None)
        self.index, self.previous = known

    @functools.cached_property
    def result(self) -> Any:
        return self._gate.last.output.resolve(self._context)
