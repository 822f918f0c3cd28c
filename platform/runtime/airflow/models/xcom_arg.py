"""A task's result, before it exists."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from airflow import settings
from airflow.exceptions import XComNotFound
from airflow.models.dependencies import DependencyMixin
from airflow.models.xcom import XCOM_RETURN_KEY
from airflow.utils.types import NOTSET
from dagyard_core.spec import Expansion

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator


def references(value: Any, seen: set[int] | None = None) -> Iterator[PlainXComArg]:
    """The results that an argument holds, at any depth."""
    if isinstance(value, XComArg):
        yield from value.plain()
        return
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple | set):
        parts = value  # type: ignore[assignment]
    elif fields := getattr(type(value), "template_fields", None):
        parts = [getattr(value, name, None) for name in fields]  # type: ignore[assignment]
    else:
        return
    seen = seen or set()
    if id(value) not in seen:
        seen.add(id(value))
        for part in parts:
            yield from references(part, seen)


def items_of(value: Any) -> list[Any]:
    """What mapping over a value gives."""
    return list(value.items() if isinstance(value, Mapping) else value)


class XComArg(DependencyMixin):
    def __new__(cls, *args: Any, **kwargs: Any) -> XComArg:
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    def plain(self) -> Iterator[PlainXComArg]:
        raise NotImplementedError

    def expansion(self) -> Expansion:
        raise NotImplementedError

    def resolve(self, context: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def item(self, context: Mapping[str, Any], index: int) -> Any:
        return items_of(self.resolve(context))[index]

    def length(self, context: Mapping[str, Any]) -> int:
        return len(self.resolve(context))

    @property
    def roots(self) -> list[BaseOperator]:
        return [each.operator for each in self.plain()]

    leaves = roots

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(
            "A task's result does not exist yet while the DAG is built. Use .expand() to work on each item."
        )

    def map(self, function: Callable[[Any], Any]) -> XComArg:
        return _Transformed(self, function)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return _Combined("zip" if fillvalue is NOTSET else "zip_longest", [self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return _Combined("concat", [self, *others])


class PlainXComArg(XComArg):
    def __init__(self, operator: BaseOperator, key: str = XCOM_RETURN_KEY) -> None:
        self.operator, self.key = operator, key

    def __getitem__(self, key: str) -> XComArg:
        if not isinstance(key, str):
            raise ValueError(f"A task's result can be indexed only by the name of one of its outputs, not by {key!r}.")
        return PlainXComArg(self.operator, key)

    def __str__(self) -> str:
        arguments = f"task_ids={self.operator.task_id!r}, dag_id={self.operator.dag_id!r}, key={self.key!r}"
        return f"{{{{ task_instance.xcom_pull({arguments}) }}}}"

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}, {self.key!r})"

    def plain(self) -> Iterator[PlainXComArg]:
        yield self

    def expansion(self) -> Expansion:
        if self.key != XCOM_RETURN_KEY:
            raise ValueError(f"A task can map only over a return value, not the key {self.key!r} of {self.operator!r}.")
        return Expansion("result", task_id=self.operator.task_id)

    def resolve(self, context: Mapping[str, Any]) -> Any:
        value = context["ti"].argument(self)
        if value is not NOTSET:
            return value
        if self.key == XCOM_RETURN_KEY or self.operator.multiple_outputs or settings.DIALECT == 3:
            return None
        raise XComNotFound(f"The task {self.operator.task_id!r} pushed no XCom with the key {self.key!r}.")

    def item(self, context: Mapping[str, Any], index: int) -> Any:
        return context["ti"].argument_item(self.operator, index)

    def length(self, context: Mapping[str, Any]) -> int:
        return int(context["ti"].argument_length(self.operator))


class _Transformed(XComArg):
    def __init__(self, source: XComArg, function: Callable[[Any], Any]) -> None:
        self._source, self._function = source, function

    def plain(self) -> Iterator[PlainXComArg]:
        return self._source.plain()

    def expansion(self) -> Expansion:
        return self._source.expansion()

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return [self._function(item) for item in items_of(self._source.resolve(context))]

    def item(self, context: Mapping[str, Any], index: int) -> Any:
        return self._function(self._source.item(context, index))

    def length(self, context: Mapping[str, Any]) -> int:
        return self._source.length(context)


class _Combined(XComArg):
    def __init__(self, kind: Any, sources: list[XComArg], fill: Any = None) -> None:
        self._kind, self._sources, self._fill = kind, sources, fill

    def plain(self) -> Iterator[PlainXComArg]:
        return (each for source in self._sources for each in source.plain())

    def expansion(self) -> Expansion:
        return Expansion(self._kind, parts=tuple(source.expansion() for source in self._sources))

    def resolve(self, context: Mapping[str, Any]) -> Any:
        lists = [items_of(source.resolve(context)) for source in self._sources]
        if self._kind == "concat":
            return [item for items in lists for item in items]
        return list(zip(*lists, strict=False) if self._kind == "zip" else zip_longest(*lists, fillvalue=self._fill))

    def item(self, context: Mapping[str, Any], index: int) -> Any:
        if self._kind != "concat":
            return tuple(
                source.item(context, index) if index < source.length(context) else self._fill
                for source in self._sources
            )
        for source in self._sources:
            if index < (length := source.length(context)):
                return source.item(context, index)
            index -= length
        raise IndexError(index)

    def length(self, context: Mapping[str, Any]) -> int:
        lengths = [source.length(context) for source in self._sources]
        return sum(lengths) if self._kind == "concat" else min(lengths) if self._kind == "zip" else max(lengths)
