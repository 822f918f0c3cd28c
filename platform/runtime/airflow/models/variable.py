from __future__ import annotations

import json
import os
from typing import Any

from airflow import settings
from airflow.models.query import Table
from airflow.secrets import configured_backend
from airflow.utils.log.secrets_masker import mask_secret
from airflow.utils.types import NOTSET
from dagyard_runner import host


class Variable(Table, columns="key"):
    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Variable:
        made = cls()
        vars(made).update(row, val=row["value"])
        return made

    @classmethod
    def get(cls, key: str, default_var: Any = NOTSET, deserialize_json: bool = False, *, default: Any = NOTSET) -> Any:
        if (value := (backend := configured_backend()) and backend.get_variable(key)) is not None:
            mask_secret(value, key)
        else:
            value = os.environ.get(f"AIRFLOW_VAR_{key.upper()}")
        if value is None:
            value = host.ask("variable_get", key=key)
        if value is not None:
            return json.loads(value) if deserialize_json else value
        if default is NOTSET and default_var is NOTSET:
            raise KeyError(f"The Variable {key} does not exist.")
        return default_var if default is NOTSET else default

    @classmethod
    def set(cls, key: str, value: Any, description: str | None = None, serialize_json: bool = False) -> None:
        text = json.dumps(value, indent=2 if settings.DIALECT == 2 else None) if serialize_json else str(value)
        host.ask("variable_set", key=key, value=text, description=description)

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False) -> Any:
        if (value := cls.get(key, None, deserialize_json)) is not None:
            return value
        cls.set(key, default, description, deserialize_json)
        return default

    @classmethod
    def delete(cls, key: str) -> int:
        return int(host.ask("variable_delete", key=key))
