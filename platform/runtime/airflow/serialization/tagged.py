"""XComs as text: JSON, in which a value that JSON lacks is an object tagged with its class."""

from __future__ import annotations

import base64
import dataclasses
import io
import json
import pickle
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import pendulum

from airflow import settings
from airflow.configuration import conf
from airflow.utils.module_loading import import_string
from airflow.utils.timezone import zone_name
from dagyard_core import limits

_CLASS, _DATA = "__classname__", "__data__"
_PICKLE, _FRAME, _ARRAY = "pickle", "pandas.DataFrame", "numpy.ndarray"
_PLAIN = frozenset({type(None), str, int, float, bool})


def encode(value: Any) -> str:
    if conf.obeyed("core", "enable_xcom_pickling") and not _is_json(value):
        text = json.dumps({_CLASS: _PICKLE, _DATA: _in_base64(pickle.dumps(value))})
    else:
        text = json.dumps(_tagged(value, top=True))
    if len(text) > limits.XCOM_BYTES:
        raise ValueError(
            f"The XCom is {len(text):,} bytes; the limit is {limits.XCOM_BYTES:,}. Pass the path of a file instead."
        )
    return text


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_untagged if _CLASS in text else None)


def _is_json(value: Any) -> bool:
    """Whether JSON gives it back exactly."""
    if type(value) is dict:
        return all(type(key) is str and _is_json(each) for key, each in value.items())
    return all(map(_is_json, value)) if type(value) is list else value is None or type(value) in (str, int, float, bool)


def _in_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _tag(kind: type, data: Any) -> dict[str, Any]:
    if "<locals>" in kind.__qualname__:
        raise TypeError(f"Another task cannot find the class {kind.__name__}. Define it at the top level of a file.")
    return {_CLASS: f"{kind.__module__}.{kind.__qualname__}", _DATA: data}


def _tagged(value: Any, top: bool = False) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is dict and _PLAIN.issuperset(map(type, (*value, *value.values()))) and _CLASS not in value:
        return value  # A row of a table, of which there may be millions.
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
        return _tag(bytes, _in_base64(value))
    if isinstance(value, tzinfo):
        return _tag(tzinfo, zone_name(value))
    return _tagged_object(value)


def _tagged_object(value: Any) -> Any:
    kind = type(value)
    if hasattr(kind, "serialize") and hasattr(kind, "deserialize"):
        return _tag(kind, _tagged(value.serialize())) | {"__version__": getattr(kind, "__version__", 0)}
    if isinstance(value, PurePath):
        return _tag(kind, str(value))
    if (names := _field_names(kind)) is not None:
        return _tag(kind, {name: _tagged(getattr(value, name), top=True) for name in names})
    if hasattr(kind, "model_validate_json"):
        return _tag(kind, value.model_dump(mode="json", by_alias=True, round_trip=True))
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        return {_CLASS: _FRAME, _DATA: _in_base64(value.to_parquet())}
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return _tagged(value.item())
    if numpy and isinstance(value, numpy.ndarray) and not value.dtype.hasobject:
        numpy.save(saved := io.BytesIO(), value)
        return {_CLASS: _ARRAY, _DATA: _in_base64(saved.getvalue())}
    raise TypeError(
        f"A {kind.__name__} cannot be an XCom. Pass plain data, a data frame, a dataclass or a class with serialize(), "
        "or set AIRFLOW__CORE__ENABLE_XCOM_PICKLING to True in the project's environment."
    )


def _field_names(kind: type) -> list[str] | None:
    """Of a dataclass, or of a class made with attrs."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else getattr(kind, "__attrs_attrs__", None)
    return None if fields is None else [field.name for field in fields]


def _key(key: Any) -> Any:
    return key if key is None or isinstance(key, str | int | float) else str(key)


def _untagged(item: dict[str, Any]) -> Any:
    if _CLASS not in item or _DATA not in item:
        return item
    name, data = item[_CLASS], item[_DATA]
    if name == _PICKLE:
        return pickle.loads(base64.b64decode(data))
    if name in (_FRAME, _ARRAY):
        read = import_string("pandas.read_parquet" if name == _FRAME else "numpy.load")
        return read(io.BytesIO(base64.b64decode(data)))
    kind = import_string(name)
    if kind is tzinfo:
        return pendulum.timezone(data)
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
    if _field_names(kind) is not None:
        made = object.__new__(kind)
        for field, value in data.items():
            object.__setattr__(made, field, value)
        return made
    return kind.model_validate_json(json.dumps(data)) if hasattr(kind, "model_validate_json") else kind(data)
