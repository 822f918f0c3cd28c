from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Collection, Generator, Mapping
from typing import Any

from airflow import aliases
from airflow.exceptions import AirflowException
from airflow.models.baseoperator import BaseOperator
from airflow.models.skipmixin import SkipMixin
from airflow.operators.branch import BranchMixIn
from airflow.utils.context import get_current_context
from airflow.utils.operator_helpers import determine_kwargs

__all__ = ["BranchPythonOperator", "PythonOperator", "ShortCircuitOperator", "get_current_context"]

__getattr__ = aliases.exports(__name__, ["operators.isolated", "decorators"])

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 1000
_brief.maxlist = _brief.maxdict = _brief.maxtuple = _brief.maxset = 20


def _drain(generator: Generator[Any, Any, Any]) -> Any:
    """A task that updates assets may yield their events' Metadata as it goes."""
    while True:
        try:
            get_current_context()["outlet_events"].take(next(generator))
        except StopIteration as stop:
            return stop.value


class CallsPython(BaseOperator):
    """What the operators and sensors that call a function share."""

    template_fields: Collection[str] = ("templates_dict", "op_args", "op_kwargs")

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise AirflowException(f"python_callable of {self.task_id!r} must be a function, not {python_callable!r}.")
        self.python_callable, self.templates_dict = python_callable, templates_dict
        self.op_args, self.op_kwargs = op_args or (), op_kwargs or {}

    def determine_kwargs(self, context: Any) -> Mapping[str, Any]:
        context.update({"templates_dict": self.templates_dict, **self.op_kwargs})
        return determine_kwargs(self.python_callable, self.op_args, context, self.op_kwargs, self.provide_context)

    def call(self, kwargs: Mapping[str, Any]) -> Any:
        result = self.python_callable(*self.op_args, **kwargs)
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        if inspect.isgenerator(result) and self.outlets:
            return _drain(result)
        return result


class PythonOperator(CallsPython):
    def __init__(
        self, *, templates_exts: Collection[str] | None = None, show_return_value_in_logs: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.show_return_value_in_logs = show_return_value_in_logs
        if templates_exts:
            self.template_ext = templates_exts

    def execute(self, context: Any) -> Any:
        self.op_kwargs = self.determine_kwargs(context)
        result = self.execute_callable()
        if result is not None and self.show_return_value_in_logs:
            print("Returned:", _brief.repr(result))
        return result

    def execute_callable(self) -> Any:
        return self.call(self.op_kwargs)


class BranchPythonOperator(PythonOperator, BranchMixIn):
    def execute(self, context: Any) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Any) -> Any:
        if not (condition := super().execute(context)):
            self.skip_downstream(self, all_the_way=self.ignore_downstream_trigger_rules)
        return condition
