"""@task_group."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from airflow.models.expandinput import ExpandInput, MappedArgument
from airflow.models.xcom_arg import references
from airflow.utils.task_group import TaskGroup


class _GroupFactory:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any], fixed: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self._options, self._fixed = function, options, fixed

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._build(None, args, kwargs)

    def override(self, **options: Any) -> _GroupFactory:
        return _GroupFactory(self.function, self._options | options, self._fixed)

    def partial(self, **kwargs: Any) -> _GroupFactory:
        return _GroupFactory(self.function, self._options, self._fixed | kwargs)

    def expand(self, **lists: Any) -> Any:
        mapped = ExpandInput(lists, whole_sets=False)
        return self._build(mapped, (), {name: MappedArgument(mapped, name) for name in lists})

    def expand_kwargs(self, kwargs: Any) -> Any:
        mapped, code = ExpandInput(kwargs, whole_sets=True), self.function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return self._build(
            mapped, (), {name: MappedArgument(mapped, name) for name in names if name not in self._fixed}
        )

    def loop(self, *, max_iterations: int, until: Callable[..., Any] | None = None) -> TaskGroup:
        from airflow.models.loop import LoopGateOperator

        with self._group() as group:
            self.function(**self._fixed)
        LoopGateOperator(group=group, max_iterations=max_iterations, until=until)
        return group

    def _group(self) -> TaskGroup:
        defaults: dict[str, Any] = {"group_id": self.function.__name__, "tooltip": self.function.__doc__ or ""}
        defaults["add_suffix_on_collision"] = True
        return TaskGroup(**defaults | self._options)

    def _build(self, mapped: ExpandInput | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._group() as group:
            if mapped and group.parent_group and group.parent_group.mapped_group:
                raise NotImplementedError(f"The task group {group.group_id!r} is mapped inside a mapped task group.")
            group.expand_input = mapped
            result = self.function(*args, **self._fixed | kwargs)
        if mapped:
            group.set_upstream(list(references(mapped.value)))
        return group if result is None else result


def task_group(group_id: Any = None, **options: Any) -> Any:
    if callable(group_id):
        return _GroupFactory(group_id, options, {})
    return lambda function: _GroupFactory(function, options | ({"group_id": group_id} if group_id else {}), {})
