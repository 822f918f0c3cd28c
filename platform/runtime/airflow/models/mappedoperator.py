"""A task that becomes one instance for each item of some lists."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

from airflow.models.baseoperator import ARGUMENTS, PLACEMENT, BaseOperator
from airflow.models.expandinput import ExpandInput
from airflow.models.xcom_arg import PlainXComArg, references
from airflow.utils.template import LiteralValue
from dagyard_core.spec import Expansion


def _check_names(operator: type[BaseOperator], names: Iterable[str]) -> None:
    """The operator itself is made only when an instance runs, so catch a misspelt argument now."""
    known = {*ARGUMENTS, *PLACEMENT, *operator.old_arguments, *operator.extra_arguments}
    for ancestor in operator.__mro__:
        if "__init__" in vars(ancestor):
            known.update(inspect.signature(vars(ancestor)["__init__"]).parameters)
    if unknown := [name for name in names if name not in known]:
        raise TypeError(f"{operator.__name__} has no argument {', '.join(map(repr, unknown))}.")


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        _check_names(operator_class, kwargs)
        self.operator_class, self.kwargs = operator_class, kwargs

    def expand(self, **lists: Any) -> MappedOperator:
        _check_names(self.operator_class, lists)
        if twice := lists.keys() & self.kwargs.keys():
            raise TypeError(f"{', '.join(sorted(twice))} is given to both partial() and expand().")
        return MappedOperator(self.operator_class, self.kwargs, ExpandInput(lists, whole_sets=False))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        return MappedOperator(self.operator_class, self.kwargs, ExpandInput(kwargs, whole_sets=True))


class MappedOperator(BaseOperator):
    """Holds the task's place in the graph. With `into`, the mapped arguments go in that dict argument."""

    is_mapped = True

    def __init__(
        self, operator_class: type[BaseOperator], partial: dict[str, Any], mapped: ExpandInput, into: str | None = None
    ) -> None:
        self.operator_class, self.partial_kwargs, self.expand_input, self._into = operator_class, partial, mapped, into
        common = {name: value for name, value in partial.items() if name in ARGUMENTS or name in PLACEMENT}
        del self._defaults  # They depend on `partial`, which the base class sees only now.
        super().__init__(**common)
        if self.mapped_group:
            raise NotImplementedError(f"The task {self.task_id!r} is mapped inside a mapped task group.")

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        return self.operator_class.custom_operator_name or self.task_type

    @property
    def expansion(self) -> Expansion:
        return self.expand_input.expansion

    def argument_references(self) -> list[PlainXComArg]:
        return list(references([self.partial_kwargs, self.expand_input.value]))

    def prepare(self, context: Any) -> BaseOperator:
        mapped, pulled = self.expand_input.resolve(context)
        fields = self.operator_class.template_fields
        for name, value in mapped.items():
            if name in pulled and self._into:
                mapped[name] = LiteralValue(value)
            elif name not in pulled and not self._into and name not in fields and list(references(value)):
                mapped[name] = self.render_template(value, context)
        if self._into:
            mapped = {self._into: self.partial_kwargs.get(self._into, {}) | mapped}
        own = {"task_id": self.task_id, "dag": None, "task_group": None, "default_args": self._defaults}
        task = self.operator_class(**self.partial_kwargs | mapped | own)
        task._dag, task.task_group = self._dag, self.task_group
        task.upstream_task_ids, task.downstream_task_ids = self.upstream_task_ids, self.downstream_task_ids
        task.start_date, task.end_date = self.start_date, self.end_date
        if not self._into:
            task.template_fields = [name for name in task.template_fields if name not in pulled]
        if "params" in mapped:
            context["params"].update({**mapped["params"], **context["dag_run"].conf})
        context["task"] = context["ti"].task = task
        return task.prepare(context)
