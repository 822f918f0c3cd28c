from __future__ import annotations

import json
import os
from typing import Any

from airflow.exceptions import AirflowException, AirflowNotFoundException
from airflow.models.query import Table
from dagyard_core import connections
from dagyard_runner import host as channel

# Airflow stores this one when it is installed. Here it holds until a project stores its own.
_IMPLIED = {"fs_default": {"conn_type": "fs", "extra": '{"path": "/"}'}}


class Connection(Table, columns="conn_id"):
    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id, self.conn_type, self.description = conn_id, conn_type, description
        self.host, self.login, self.password, self.schema, self.port = host, login, password, schema, port
        self.extra = json.dumps(extra) if isinstance(extra, dict) else extra
        if uri:
            try:
                vars(self).update(connections.from_uri(uri))
            except ValueError as error:
                raise AirflowException(str(error)) from None

    def __repr__(self) -> str:
        return self.conn_id or ""

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Connection:
        return cls(row["key"], description=row["description"], **row["value"])

    @classmethod
    def get(cls, conn_id: str) -> Connection:
        if text := os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}", "").strip():
            return cls.from_json(text, conn_id) if text.startswith("{") else cls(conn_id, uri=text)
        if fields := channel.ask("connection_get", key=conn_id) or _IMPLIED.get(conn_id):
            return cls(conn_id, **fields)
        raise AirflowNotFoundException(f"The Connection {conn_id} does not exist.")

    get_connection_from_secrets = get

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Connection:
        fields = json.loads(value)
        return cls(**fields | {"conn_id": conn_id, "port": int(fields["port"]) if fields.get("port") else None})

    def as_json(self) -> str:
        fields = vars(self) | {"conn_id": None, "extra": self.extra_dejson}
        return json.dumps({name: value for name, value in fields.items() if value})

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return connections.extras(self.extra)

    def get_extra_dejson(self) -> dict[str, Any]:
        return self.extra_dejson

    def get_extra(self) -> str | None:
        return self.extra

    def get_password(self) -> str | None:
        return self.password

    def get_uri(self) -> str:
        return connections.to_uri(vars(self))
