from __future__ import annotations

import json
import os
from typing import Any

from airflow.exceptions import AirflowException, AirflowNotFoundException
from airflow.models.query import Table
from airflow.providers_manager import ProvidersManager
from airflow.secrets import configured_backend
from airflow.utils.log.secrets_masker import mask_secret
from airflow.utils.module_loading import import_string
from dagyard_core import connections
from dagyard_runner import host as channel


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
        found = cls.as_stored(conn_id)
        if ssh := found.tunnel():
            from dagyard_runner import tunnels

            rest = {name: each for name, each in found.extra_dejson.items() if name != connections.TUNNEL}
            scheme = "".join((found.host or "").rpartition("://")[:2])
            found.host, found.port, found.extra = f"{scheme}127.0.0.1", tunnels.near_port(ssh), json.dumps(rest)
        return found

    def tunnel(self) -> tuple[str, ...] | None:
        if not (bastion := self.extra_dejson.get(connections.TUNNEL)):
            return None
        from dagyard_runner import tunnels

        if not (self.host and self.port):
            raise AirflowException(f"The Connection {self.conn_id} has an SSH tunnel, so it needs a host and a port.")
        return tunnels.command(self.as_stored(bastion), self.host.rpartition("://")[2].rstrip("/"), self.port)

    @classmethod
    def as_stored(cls, conn_id: str) -> Connection:
        if not isinstance(conn_id, str) or not conn_id:
            raise AirflowNotFoundException(f"A Connection's id must be text, not {conn_id!r}.")
        if (backend := configured_backend()) and (found := backend.get_connection(conn_id)):
            mask_secret([found.password, found.extra_dejson])
            return found  # type: ignore[no-any-return]
        if text := os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}", "").strip():
            return cls.from_text(text, conn_id)
        if fields := channel.ask("connection_get", key=conn_id) or connections.IMPLIED.get(conn_id):
            return cls(conn_id, **fields)
        raise AirflowNotFoundException(f"The Connection {conn_id} does not exist.")

    get_connection_from_secrets = get

    @classmethod
    async def async_get(cls, conn_id: str) -> Connection:
        import asyncio

        return await asyncio.to_thread(cls.get, conn_id)

    @classmethod
    def from_text(cls, text: str, conn_id: str | None = None) -> Connection:
        return cls.from_json(text, conn_id) if text.lstrip().startswith("{") else cls(conn_id, uri=text)

    from_uri = from_text

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        conn_type = "postgres" if self.conn_type == "postgresql" else (self.conn_type or "").replace("-", "_")
        if not (info := ProvidersManager().hooks.get(conn_type)):
            raise AirflowException(
                f"No installed provider has a hook for the Connection {self.conn_id}, of type {self.conn_type!r}. "
                "Add its provider, such as apache-airflow-providers-snowflake, to the project's requirements.txt."
            )
        hook = import_string(info.hook_class_name)
        return hook(**{hook.conn_name_attr: self.conn_id}, **hook_params or {})

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def set_password(self, value: str | None) -> None:
        self.password = value

    def to_dict(self, **_: Any) -> dict[str, Any]:
        return vars(self) | {"extra": self.extra_dejson}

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

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        return self.extra_dejson

    def get_extra(self) -> str | None:
        return self.extra

    def get_password(self) -> str | None:
        return self.password

    def get_uri(self) -> str:
        return connections.to_uri(vars(self))
