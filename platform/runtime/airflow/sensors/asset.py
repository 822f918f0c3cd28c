from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar

from airflow.sensors.base import BaseSensorOperator, PokeReturnValue
from airflow.utils.operator_helpers import make_kwargs_callable


@dataclass(kw_only=True)
class _RunTime:
    """One of the run's own times, as a bound."""

    attribute: ClassVar[str]
    offset: timedelta = timedelta()

    def __call__(self, dag_run: Any) -> Any:
        if (moment := getattr(dag_run, self.attribute)) is None:
            raise ValueError(f"The run has no {self.attribute}.")
        return moment + self.offset


class RunStart(_RunTime):
    attribute = "start_date"


class RunAfter(_RunTime):
    attribute = "run_after"


class LogicalDate(_RunTime):
    attribute = "logical_date"


class DataIntervalStart(_RunTime):
    attribute = "data_interval_start"


class DataIntervalEnd(_RunTime):
    attribute = "data_interval_end"


class AssetEventSensor(BaseSensorOperator):
    """Waits until an asset has some number of events that pass the filters."""

    _FILTERS = ("after", "before", "partition_key", "partition_key_regexp_pattern")
    template_fields = (*_FILTERS, "extra")

    def __init__(
        self,
        *,
        asset: Any,
        extra: dict[str, Any] | None = None,
        ascending: bool = True,
        limit: int | None = None,
        expected_count: int = 1,
        count_policy: str = "minimum",
        process_result: Callable[[list[Any]], list[Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        filters = {name: kwargs.pop(name, None) for name in self._FILTERS}
        super().__init__(**kwargs)
        if count_policy not in ("minimum", "exact"):
            raise ValueError(f"count_policy must be 'minimum' or 'exact', not {count_policy!r}.")
        vars(self).update(filters)
        self.asset, self.extra, self.ascending, self.limit = asset, extra, ascending, limit
        self.expected_count, self.count_policy, self.process_result = expected_count, count_policy, process_result
        self.inlets.append(asset)

    def poke(self, context: Any) -> PokeReturnValue:
        events = context["inlet_events"][self.asset]
        for name in self._FILTERS:
            if (value := getattr(self, name)) is not None:
                getattr(events, name)(make_kwargs_callable(value)(**context) if callable(value) else value)
        for key, value in (self.extra or {}).items():
            events.extra(key, value)
        found = list(events.ascending(self.ascending))[: self.limit]
        found = self.process_result(found) if self.process_result else found
        self.log.info("Found %s events, of the %s wanted.", len(found), self.expected_count)
        surplus = len(found) - self.expected_count
        plain = [each.model_dump() if hasattr(each, "model_dump") else each for each in found]
        return PokeReturnValue(surplus >= 0 if self.count_policy == "minimum" else surplus == 0, plain)
