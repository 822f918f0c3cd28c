"""`>>`, `<<` and the functions that wire tasks together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from airflow.exceptions import AirflowException
from dagyard_core.trigger_rules import TriggerRule

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator

T = TypeVar("T")
Self = TypeVar("Self", bound="DependencyMixin")


class DependencyMixin:
    """Anything that stands for some tasks in a dependency: a task, a task's result or a group."""

    @property
    def roots(self) -> list[BaseOperator]:
        raise NotImplementedError

    @property
    def leaves(self) -> list[BaseOperator]:
        raise NotImplementedError

    def note_upstream(self, tasks: list[BaseOperator]) -> None:
        pass

    def set_downstream(self, task_or_task_list: Any, edge_modifier: EdgeModifier | None = None) -> None:
        _link(self, task_or_task_list, edge_modifier)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: EdgeModifier | None = None) -> None:
        _link(task_or_task_list, self, edge_modifier)

    def as_setup(self: Self) -> Self:
        for task in self.roots:
            task.is_setup = True
        return self

    def as_teardown(self: Self, *, setups: Any = (), on_failure_fail_dagrun: bool | None = None) -> Self:
        for task in self.roots:
            task.is_teardown, task.trigger_rule = True, TriggerRule.ALL_DONE_SETUP_SUCCESS
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        _link([setup.as_setup() for setup in _nodes(setups)], self)
        return self

    def __enter__(self) -> Any:
        from airflow.models.setup_scope import SetupScope

        return SetupScope(self.roots)

    def __exit__(self, *_: object) -> None:
        from airflow.models.setup_scope import SetupScope

        SetupScope.close()

    def __rshift__(self, other: T) -> T:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: T) -> T:
        self.set_upstream(other)
        return other

    def __rrshift__(self: Self, other: Any) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self: Self, other: Any) -> Self:
        self.set_downstream(other)
        return self


TaskMixin = DependencyMixin


class EdgeModifier(DependencyMixin):
    """A label between tasks. It links all that is put before it to all that is put after."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.before: list[DependencyMixin] = []
        self.after: list[DependencyMixin] = []


def Label(label: str) -> EdgeModifier:  # noqa: N802
    return EdgeModifier(label)


def _nodes(value: Any) -> list[DependencyMixin]:
    nodes = list(value) if isinstance(value, Iterable) and not isinstance(value, DependencyMixin | str) else [value]
    for node in nodes:
        if not isinstance(node, DependencyMixin):
            hint = " Call it first, as in my_task()." if callable(node) else ""
            raise AirflowException(f"Only tasks and groups can depend on each other, and {node!r} is neither.{hint}")
    return nodes


def _link(before: Any, after: Any, modifier: EdgeModifier | None = None) -> None:
    seconds = _nodes(after)
    for first in _nodes(before):
        for second in seconds:
            if isinstance(first, EdgeModifier):
                first.after.append(second)
                _link(first.before, second, first)
            elif isinstance(second, EdgeModifier):
                second.before.append(first)
                _link(first, second.after, second)
            else:
                parents = first.leaves
                second.note_upstream(parents)
                for child in second.roots:
                    for parent in parents:
                        parent.add_child(child, modifier.label if modifier else None)


def chain(*tasks: Any) -> None:
    """Link each to the next. Two lists side by side are linked in pairs."""
    for before, after in pairwise(tasks):
        if isinstance(before, DependencyMixin) or isinstance(after, DependencyMixin):
            _link(before, after)
        elif len(firsts := _nodes(before)) != len(seconds := _nodes(after)):
            raise AirflowException(f"chain() cannot pair a list of {len(firsts)} tasks with one of {len(seconds)}.")
        else:
            for first, second in zip(firsts, seconds, strict=True):
                _link(first, second)


def chain_linear(*elements: Any) -> None:
    """Link all of each to all of the next."""
    for before, after in pairwise(filter(_nodes, elements)):
        _link(before, after)


def cross_downstream(from_tasks: Sequence[DependencyMixin], to_tasks: Any) -> None:
    _link(from_tasks, to_tasks)
