"""How a decorator turns a function into a maker of tasks."""

from __future__ import annotations

import copy
import functools
import inspect
import re
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from airflow.models.baseoperator import BaseOperator, placement
from airflow.models.expandinput import ExpandInput
from airflow.models.mappedoperator import MappedOperator
from airflow.models.xcom_arg import PlainXComArg
from airflow.utils.context import KNOWN_CONTEXT_KEYS
from airflow.utils.python_virtualenv import source_of
from airflow.utils.task_group import unused_id

_MAPPING = re.compile(r"(\w+\.)*(dict|Dict|Mapping|MutableMapping|OrderedDict|defaultdict|DefaultDict)(\[.*\])?")


def _check_call(function: Any, signature: inspect.Signature, args: Collection[Any], kwargs: Mapping[str, Any]) -> None:
    try:
        given = signature.bind_partial(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None
    for name, each in signature.parameters.items():
        needed = each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if needed and name not in given and name not in KNOWN_CONTEXT_KEYS:
            raise TypeError(f"{function.__name__}() is missing its argument {name!r}.")


class DecoratedOperator(BaseOperator):
    """The base of an operator that a decorator makes. `kwargs_to_upstream` go on to its other base class."""

    template_fields: Collection[str] = ("op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.python_callable, self.op_args, self.op_kwargs = python_callable, op_args or (), op_kwargs or {}
        _check_call(python_callable, inspect.signature(python_callable), self.op_args, self.op_kwargs)
        kwargs["task_id"] = get_unique_task_id(kwargs["task_id"], kwargs.get("dag"), kwargs.get("task_group"))
        super().__init__(**kwargs, **kwargs_to_upstream or {})

    def get_python_source(self) -> str:
        return source_of(self.python_callable)


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    dag, group = placement({"dag": dag, "task_group": task_group})
    return unused_id(task_id, group, dag.used_ids) if dag and group else task_id


is_async_callable = inspect.iscoroutinefunction
DecoratedMappedOperator = MappedOperator


def _returns_mapping(function: Callable[..., Any]) -> bool:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        if _MAPPING.fullmatch(annotation):
            return "|" not in re.sub(r"\[.*\]", "", annotation)
        annotation = getattr(function, "__globals__", {}).get(annotation)
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)


class TaskDecorator:
    """A decorated function. Calling it adds a task to the DAG, and gives that task's result."""

    is_setup = is_teardown = on_failure_fail_dagrun = False

    def __init__(
        self, function: Callable[..., Any], operator_class: type[BaseOperator], kwargs: dict[str, Any]
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.operator_class = function, operator_class
        self.kwargs = {"task_id": function.__name__, "multiple_outputs": _returns_mapping(function), **kwargs}
        self._signature = inspect.signature(function)

    def __repr__(self) -> str:
        return f"<@task {self.kwargs['task_id']}>"

    def __call__(self, *args: Any, **kwargs: Any) -> PlainXComArg:
        kwargs = self.kwargs.get("op_kwargs", {}) | kwargs
        self._check(args, kwargs)
        return self._finished(self.operator_class(**self._arguments() | {"op_args": args, "op_kwargs": kwargs}))

    def override(self, **kwargs: Any) -> TaskDecorator:
        other = copy.copy(self)
        other.on_failure_fail_dagrun = kwargs.pop("on_failure_fail_dagrun", self.on_failure_fail_dagrun)
        other.kwargs = self.kwargs | kwargs
        return other

    def partial(self, **kwargs: Any) -> TaskDecorator:
        return self.override(op_kwargs=self.kwargs.get("op_kwargs", {}) | kwargs)

    def expand(self, **lists: Any) -> PlainXComArg:
        if twice := lists.keys() & self.kwargs.get("op_kwargs", {}).keys():
            raise TypeError(f"{', '.join(sorted(twice))} is given to both partial() and expand().")
        self._check((), self.kwargs.get("op_kwargs", {}) | lists)
        return self._map(ExpandInput(lists, whole_sets=False))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> PlainXComArg:
        return self._map(ExpandInput(kwargs, whole_sets=True))

    def _map(self, mapped: ExpandInput) -> PlainXComArg:
        return self._finished(MappedOperator(self.operator_class, self._arguments(), mapped, "op_kwargs"))

    def _finished(self, task: BaseOperator) -> PlainXComArg:
        if self.is_setup:
            task.as_setup()
        if self.is_teardown:
            task.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        return task.output

    def _arguments(self) -> dict[str, Any]:
        task_id = get_unique_task_id(self.kwargs["task_id"], self.kwargs.get("dag"), self.kwargs.get("task_group"))
        documented = {"doc_md": self.function.__doc__} if self.function.__doc__ else {}
        return documented | self.kwargs | {"task_id": task_id, "python_callable": self.function}

    def _check(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        if not issubclass(self.operator_class, DecoratedOperator):  # Which may first take some for itself.
            _check_call(self.function, self._signature, args, kwargs)


_TaskDecorator = TaskDecorator


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None,
    *,
    decorated_operator_class: type[BaseOperator],
    multiple_outputs: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Serves both `@decorator` and `@decorator(…)`."""
    if multiple_outputs is not None:
        kwargs["multiple_outputs"] = multiple_outputs
    if python_callable is None:
        return lambda function: TaskDecorator(function, decorated_operator_class, kwargs)
    if not callable(python_callable):
        raise TypeError(f"@task takes its options by name, as in @task(task_id={python_callable!r}).")
    return TaskDecorator(python_callable, decorated_operator_class, kwargs)
