"""Deadline alerts."""

from __future__ import annotations

import importlib
import inspect
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from airflow.models.variable import Variable
from airflow.utils.module_loading import import_string
from airflow.utils.timezone import convert_to_utc
from dagyard_core.spec import DeadlineSpec


@dataclass
class SyncCallback:
    callback_callable: Any
    kwargs: dict[str, Any] | None = None
    executor: str | None = None
    queue: str | None = None

    def __call__(self, context: dict[str, Any]) -> None:
        target, kwargs = self.callback_callable, self.kwargs or {}
        target = import_string(target.strip()) if isinstance(target, str) else target
        if inspect.isclass(target):  # A notifier.
            notifier: Any = target(**kwargs)
            notifier(context)
            return
        parameters = inspect.signature(target).parameters.values()
        takes_context = any(each.name == "context" or each.kind == each.VAR_KEYWORD for each in parameters)
        if inspect.iscoroutine(result := target(**kwargs, **({"context": context} if takes_context else {}))):
            importlib.import_module("asyncio").run(result)


class AsyncCallback(SyncCallback):
    pass


class DeadlineReference:
    DAGRUN_LOGICAL_DATE = DeadlineSpec("logical_date", 0)
    DAGRUN_QUEUED_AT = DeadlineSpec("queued_at", 0)

    @staticmethod
    def FIXED_DATETIME(dt: datetime) -> DeadlineSpec:  # noqa: N802
        return DeadlineSpec("fixed", 0, datetime.fromisoformat(convert_to_utc(dt).isoformat()))

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 0, min_runs: int | None = None) -> DeadlineSpec:  # noqa: N802
        return DeadlineSpec("average_runtime", 0, None, max_runs or 10, min_runs or max_runs or 10)


@dataclass
class VariableInterval:
    key: str

    def total_seconds(self) -> float:
        return int(Variable.get(self.key))


@dataclass
class DeadlineAlert:
    reference: Any
    interval: timedelta | VariableInterval | float
    callback: SyncCallback
    name: str | None = None

    def describe(self) -> DeadlineSpec:
        if not isinstance(self.reference, DeadlineSpec):
            raise TypeError("A deadline's reference must be one of DeadlineReference's four.")
        interval = self.interval
        return replace(
            self.reference, seconds=interval if isinstance(interval, int | float) else interval.total_seconds()
        )
