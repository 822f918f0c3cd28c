"""What a mapped task or group maps over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from airflow.models.xcom_arg import XComArg, items_of
from dagyard_core.spec import Expansion


def _expansion(name: str, values: Any) -> Expansion:
    if isinstance(values, XComArg):
        return values.expansion()
    if isinstance(values, Sequence | Mapping) and not isinstance(values, str | bytes):
        return Expansion("count", count=len(values))
    raise ValueError(f"{name} maps over a {type(values).__name__}. Give it a list, a dict or a task's result.")


class ExpandInput:
    """From `expand(a=[…], b=[…])`, every combination; from `expand_kwargs([{…}, {…}])`, each set as it stands."""

    def __init__(self, value: Any, *, whole_sets: bool) -> None:
        self.value, self.whole_sets = value, whole_sets
        if whole_sets:
            self.expansion = _expansion("expand_kwargs()", value)
        elif not value:
            raise TypeError("expand() needs at least one argument to map over.")
        else:
            parts = tuple(_expansion(f"The argument {name!r}", values) for name, values in value.items())
            self.expansion = Expansion("product", parts=parts)

    def resolve(self, context: Mapping[str, Any]) -> tuple[dict[str, Any], set[str]]:
        """This instance's arguments, and the names of those that are other tasks' data and so not templates."""
        index = context["ti"].map_index
        if self.whole_sets:
            chosen = self.value.item(context, index) if isinstance(self.value, XComArg) else self.value[index]
            pulled = isinstance(self.value, XComArg) or isinstance(chosen, XComArg)
            chosen = chosen.resolve(context) if isinstance(chosen, XComArg) else chosen
            if not isinstance(chosen, Mapping):
                raise ValueError(f"expand_kwargs() needs dicts, and item {index} is a {type(chosen).__name__}.")
            return dict(chosen), set(chosen) if pulled else set()
        arguments = {}
        for position, (name, values) in reversed(list(enumerate(self.value.items()))):
            pulled, place = isinstance(values, XComArg), index
            if position:
                index, place = divmod(index, values.length(context) if pulled else len(values))
            arguments[name] = values.item(context, place) if pulled else items_of(values)[place]
        return arguments, {name for name, values in self.value.items() if isinstance(values, XComArg)}


@dataclass(frozen=True)
class MappedArgument:
    """Stands for an argument of a mapped task group, in the tasks inside it."""

    source: ExpandInput
    name: str

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return self.source.resolve(context)[0][self.name]
