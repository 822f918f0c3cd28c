"""@asset."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from airflow.assets import Asset, AssetAll, BaseAsset
from airflow.decorators.base import TaskDecorator
from airflow.models.dag import DAG
from airflow.operators.python import PythonOperator

_defined: dict[str, Asset] = {}


def _make_dag(source: Any, outlets: list[Any], options: dict[str, Any]) -> None:
    """Of one task. Those of the function's arguments that have no other meaning name its inlets."""
    function, task_options = (source.function, source.kwargs) if isinstance(source, TaskDecorator) else (source, {})
    wanted = [name for name, each in inspect.signature(function).parameters.items() if each.default is each.empty]
    special = ("self", "context", "outlet_events")
    inlets = {name: _defined.get(name) or Asset(name) for name in wanted if name not in special}

    def update(**context: Any) -> Any:
        offered = {"self": outlets[0], "context": context, "outlet_events": context["outlet_events"], **inlets}
        return function(**{name: offered[name] for name in wanted})

    task: dict[str, Any] = {
        "task_id": function.__name__,
        **task_options,
        "inlets": list(inlets.values()),
        "outlets": outlets,
    }
    with DAG(options.pop("dag_id", None) or function.__name__, **options):
        PythonOperator(python_callable=update, **task)


def asset(*, schedule: Any, name: str | None = None, uri: str | None = None, **options: Any) -> Callable[[Any], Asset]:
    """Makes a function into an asset, and a DAG that updates it."""
    own = {each: options.pop(each) for each in ("group", "extra", "watchers", "access_control") if each in options}

    def decorate(function: Any) -> Asset:
        made = _defined[name or function.__name__] = Asset(name or function.__name__, uri, **own)
        _make_dag(function, [made], {"schedule": schedule or [], "dag_id": name} | options)
        return made

    return decorate


def _multi(*, schedule: Any, outlets: list[BaseAsset], **options: Any) -> Callable[[Any], BaseAsset]:
    def decorate(function: Any) -> BaseAsset:
        _make_dag(function, list(outlets), {"schedule": schedule or []} | options)
        return AssetAll(*outlets)

    return decorate


asset.multi = _multi  # type: ignore[attr-defined]
