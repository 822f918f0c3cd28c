"""XComs as text: JSON, in which a value that JSON lacks is an object tagged with its class."""

from __future__ import annotations

import base64
import dataclasses
import functools
import importlib
import json
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pendulum

from airflow import settings
from airflow.models.dagrun import DagRun
from airflow.models.query import Column, Query, Table
from airflow.utils.timezone import from_iso
from dagyard_core import limits

XCOM_RETURN_KEY = "return_value"
_CLASS, _DATA = "__classname__", "__data__"


class XCom(Table, columns="dag_id run_id task_id map_index key timestamp logical_date execution_date"):
    value: Any

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> XCom:
        made, date = cls(), from_iso(row["logical_date"])
        vars(made).update(row, logical_date=date, execution_date=date, timestamp=from_iso(row["timestamp"]))
        made.value = decode(row["value"])
        return made

    @classmethod
    def get_many(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: Any = None,
        dag_ids: Any = None,
        map_indexes: Any = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
    ) -> Query:
        date, query = Column(cls, "logical_date"), Query(cls)
        query = query.among(key=key, task_id=task_ids, dag_id=dag_ids, map_index=map_indexes)
        if include_prior_dates:
            query = query.filter(date <= (execution_date or DagRun.find(dag_ids, run_id)[0].logical_date))
        else:
            query = query.among(logical_date=execution_date, run_id=run_id)
        query = query.order_by(date.desc(), Column(cls, "timestamp").desc())
        return query.limit(limit) if limit else query

    @classmethod
    def get_one(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        map_index: int | None = None,
        **options: Any,
    ) -> Any:
        found = cls.get_many(execution_date, key, task_id, dag_id, map_index, **options).first()
        return found.value if found else None


BaseXCom = XCom


def encode(value: Any) -> str:
    text = json.dumps(_tagged(value, top=True))
    if len(text) > limits.XCOM_BYTES:
        raise ValueError(
            f"The XCom is {len(text):,} bytes; the limit is {limits.XCOM_BYTES:,}. Pass the path of a file instead."
        )
    return text


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def _tag(kind: type, data: Any) -> dict[str, Any]:
    if "<locals>" in kind.__qualname__:
        raise TypeError(f"Another task cannot find the class {kind.__name__}. Define it at the top level of a file.")
    return {_CLASS: f"{kind.__module__}.{kind.__qualname__}", _DATA: data}


def _tagged(value: Any, top: bool = False) -> Any:
    kind = type(value)
    if value is None or kind in (str, int, float, bool):
        return value
    if isinstance(value, Mapping):
        items = {_key(key): _tagged(each) for key, each in value.items()}
        return _tag(dict, list(items.items())) if _CLASS in items else items
    # Airflow 2 keeps a tuple only when it is the whole value.
    if isinstance(value, list) or (isinstance(value, tuple) and settings.DIALECT == 2 and not top):
        return [_tagged(each) for each in value]
    for collection in (tuple, set, frozenset):
        if isinstance(value, collection):
            return _tag(collection, [_tagged(each, top=collection is not tuple) for each in value])
    if isinstance(value, Enum):
        return _tagged(value.value)
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return _tag(datetime, {"iso": value.isoformat(), "zone": getattr(value.tzinfo, "key", None)})
    for plain in (date, time, Decimal, UUID):
        if isinstance(value, plain):
            return _tag(plain, str(value))
    if isinstance(value, timedelta):
        return _tag(timedelta, value // timedelta(microseconds=1))
    if isinstance(value, bytes):
        return _tag(bytes, base64.b64encode(value).decode())
    if isinstance(value, PurePath):
        return _tag(kind, str(value))
    if hasattr(kind, "serialize") and hasattr(kind, "deserialize"):
        return _tag(kind, _tagged(value.serialize())) | {"__version__": getattr(kind, "__version__", 0)}
    if dataclasses.is_dataclass(kind):
        fields = {field.name: _tagged(getattr(value, field.name), top=True) for field in dataclasses.fields(kind)}
        return _tag(kind, fields)
    raise TypeError(f"A {kind.__name__} cannot be an XCom. Pass plain data, a dataclass, or a class with serialize().")


def _key(key: Any) -> Any:
    return key if key is None or isinstance(key, str | int | float) else str(key)


def _untagged(item: dict[str, Any]) -> Any:
    if _CLASS not in item or _DATA not in item:
        return item
    kind, data = find_class(item[_CLASS]), item[_DATA]
    if kind is datetime:
        moment = datetime.fromisoformat(data["iso"])
        if moment.tzinfo is None:
            return moment
        return pendulum.instance(moment).in_timezone(data["zone"]) if data["zone"] else pendulum.instance(moment)
    if kind in (date, time):
        return kind.fromisoformat(data)
    if kind is timedelta:
        return timedelta(microseconds=data)
    if kind is bytes:
        return base64.b64decode(data)
    if "__version__" in item:
        return kind.deserialize(data, item["__version__"])
    if dataclasses.is_dataclass(kind):
        made = object.__new__(kind)  # type: ignore[arg-type]
        for name, value in data.items():
            object.__setattr__(made, name, value)
        return made
    return kind(data)


def find_class(name: str) -> Any:
    parts = name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        module = ".".join(parts[:length])
        try:
            return functools.reduce(getattr, parts[length:], sys.modules.get(module) or importlib.import_module(module))
        except (ImportError, AttributeError):
            continue
    raise ImportError(f"The class {name} cannot be imported here.")
