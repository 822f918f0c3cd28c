"""The context that a task's code and templates get."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow import macros, settings
from airflow.assets import AssetEvent, InletEvents, OutletEvents, TriggeringEvents
from airflow.configuration import conf
from airflow.exceptions import AirflowException, AirflowNotFoundException
from airflow.models.connection import Connection
from airflow.models.param import ParamsDict
from airflow.models.variable import Variable
from airflow.state_store import AssetStateStores, StateStore
from airflow.templates import DATE_FORMATS
from airflow.utils.types import NOTSET
from dagyard_core.states import RunType
from dagyard_runner import host

if TYPE_CHECKING:
    from airflow.models.taskinstance import TaskInstance

# Airflow 2 lacks these, so code written for it uses the names for arguments of its own.
AMBIGUOUS_KEYS = frozenset({"end_date", "tables"})
_OF_THE_LAST_SUCCESS = ("data_interval_start", "data_interval_end", "start_date", "end_date")
_NEIGHBOURING_DAYS = ("next", "prev", "yesterday", "tomorrow")
KNOWN_CONTEXT_KEYS = frozenset({
    *DATE_FORMATS, *(f"prev_{name}_success" for name in _OF_THE_LAST_SUCCESS),
    *(f"{day}_ds{form}" for day in _NEIGHBOURING_DAYS for form in ("", "_nodash")),
    "conf", "conn", "dag", "dag_run", "data_interval_end", "data_interval_start", "exception", "execution_date",
    "expanded_ti_count", "inlet_events", "inlets", "logical_date", "macros", "map_index_template",
    "next_execution_date", "outlet_events", "outlets", "params", "prev_execution_date", "prev_execution_date_success",
    "reason", "run_id", "task", "task_instance", "task_instance_key_str", "task_reschedule_count", "templates_dict",
    "test_mode", "ti", "triggering_asset_events", "triggering_dataset_events", "try_number", "var",
    "loop", "partition_key", "partition_date", "task_state_store", "asset_state_store",
})  # fmt: skip

_current: Context | None = None


class _Lazy(functools.partial[Any]):
    """A value that is worked out when first read."""


class Context(MutableMapping[str, Any]):
    def __init__(self, values: Mapping[str, Any] | None = None, **more: Any) -> None:
        self._values = {**(values or {}), **more}

    def __getitem__(self, key: str) -> Any:
        if isinstance(value := self._values[key], _Lazy):
            value = self._values[key] = value()
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        del self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> Context:
        return Context(self._values)

    __copy__ = copy


class _Accessor:
    """`var.value`, `var.json` and `conn`: look-ups by attribute."""

    def __init__(self, look_up: Callable[[str], Any]) -> None:
        self._look_up = look_up

    def __getattr__(self, key: str) -> Any:
        if key.startswith("__") or key == "_look_up":
            raise AttributeError(key)
        return self._look_up(key)

    def get(self, key: str, default: Any = NOTSET) -> Any:
        try:
            return self._look_up(key)
        except (KeyError, AirflowNotFoundException):
            if default is NOTSET:
                raise
            return default


_VAR = {"value": _Accessor(Variable.get), "json": _Accessor(functools.partial(Variable.get, deserialize_json=True))}
_CONN = _Accessor(Connection.get)


def get_current_context() -> Context:
    if _current is None:
        raise AirflowException("There is no context here: get_current_context() works only inside a running task.")
    return _current


def set_current_context(context: Context) -> None:
    global _current
    _current = context


def context_merge(context: MutableMapping[str, Any], *others: Any, **more: Any) -> None:
    context.update(*others, **more)


class AirflowContextDeprecationWarning(DeprecationWarning):
    pass


def params_of(ti: TaskInstance) -> ParamsDict:
    params = ParamsDict(ti.task.dag.params)
    params.update(ti.task.params)
    if ti.dag_run.conf and conf.obeyed("core", "dag_run_conf_overrides_params"):
        params.update(ti.dag_run.conf)
    params.update(ti.test_params)
    return params


def build_context(ti: TaskInstance) -> Context:
    task, run = ti.task, ti.dag_run
    params = params_of(ti).dump()
    last_success = functools.cache(lambda: run.get_previous_dagrun("success"))

    def of_last_success(name: str) -> Any:
        return getattr(last_success(), name, None)

    day = run.logical_date and DATE_FORMATS["ds_nodash"](run.logical_date)
    context = Context(
        {f"prev_{name}_success": _Lazy(of_last_success, name) for name in _OF_THE_LAST_SUCCESS},
        conn=_CONN,
        dag=task.dag,
        dag_run=run,
        inlet_events=InletEvents(task.inlets),
        inlets=task.inlets,
        macros=macros,
        map_index_template=task.map_index_template,
        outlet_events=OutletEvents(task.outlets, run.partition_key),
        outlets=task.outlets,
        params=params,
        run_id=run.run_id,
        task=task,
        task_instance=ti,
        task_instance_key_str=f"{ti.dag_id}__{ti.task_id}__{day or run.run_id}",
        ti=ti,
        var=_VAR,
    )
    if task.loop_gate:
        context["loop"] = _Lazy(_loop, task.loop_gate, context)
    if run.logical_date:
        context.update({name: _Lazy(format_date, run.logical_date) for name, format_date in DATE_FORMATS.items()})
        context.update(
            logical_date=run.logical_date,
            data_interval_start=run.data_interval_start,
            data_interval_end=run.data_interval_end,
        )
    if settings.DIALECT == 3:
        context.update(task_reschedule_count=ti.reschedules, triggering_asset_events=_Lazy(_triggering_events, ti))
        context.update(
            task_state_store=StateStore(), asset_state_store=_Lazy(AssetStateStores, task.inlets + task.outlets)
        )
        context.update(partition_key=run.partition_key, partition_date=run.partition_date)
        return context
    context.update(
        conf=conf,
        expanded_ti_count=_Lazy(ti.map_length),
        test_mode=ti.test_mode,
        triggering_dataset_events=_Lazy(_triggering_events, ti),
        prev_execution_date_success=_Lazy(of_last_success, "logical_date"),
        tables=_Lazy(params.get, "tables"),
        **dict.fromkeys(("END_DATE", "end_date", "latest_date"), _Lazy(context.get, "ds")),
    )
    _add_neighbouring_days(context, ti)
    return context


def _loop(gate: Any, context: Context) -> Any:
    from airflow.models.loop import Loop

    return Loop(gate, context)


def _triggering_events(ti: TaskInstance) -> TriggeringEvents:
    by_assets = ti.dag_run.run_type in (RunType.ASSET_TRIGGERED, RunType.DATASET_TRIGGERED)
    return TriggeringEvents([AssetEvent(row) for row in host.ask("triggering_events")] if by_assets else [])


def _add_neighbouring_days(context: Context, ti: TaskInstance) -> None:
    run, dag, date = ti.dag_run, ti.task.dag, ti.dag_run.logical_date
    assert date  # Only Airflow 3 has runs without one.
    days: dict[str, Callable[[], Any]] = {
        "next": lambda: date if run.external_trigger else dag.following_schedule(date, run.data_interval),
        "prev": lambda: date if run.external_trigger else dag.previous_schedule(date),
        "yesterday": lambda: date - timedelta(days=1),
        "tomorrow": lambda: date + timedelta(days=1),
    }

    def formatted(day: str, form: str) -> str | None:
        moment = context[f"{day}_execution_date"] if day in ("next", "prev") else days[day]()
        return moment and DATE_FORMATS[form](moment)

    context.update(
        execution_date=date, next_execution_date=_Lazy(days["next"]), prev_execution_date=_Lazy(days["prev"])
    )
    context.update({f"{day}_{form}": _Lazy(formatted, day, form) for day in days for form in ("ds", "ds_nodash")})


def context_variables(context: Mapping[str, Any]) -> dict[str, str]:
    """The environment variables that tell a program which task started it."""
    ti = context["ti"]
    email = ti.task.email
    values = {
        "DAG_ID": ti.dag_id,
        "TASK_ID": ti.task_id,
        "DAG_RUN_ID": ti.run_id,
        "TRY_NUMBER": ti.try_number,
        "DAG_OWNER": ti.task.owner,
        "DAG_EMAIL": email if email is None or isinstance(email, str) else ",".join(map(str, email)),
        "EXECUTION_DATE" if settings.DIALECT == 2 else "LOGICAL_DATE": ti.logical_date and ti.logical_date.isoformat(),
    }
    return {f"AIRFLOW_CTX_{name}": str(value) for name, value in values.items() if value}
