"""A store of Connections and Variables outside Dagyard. If a project names one, it is asked first."""

from __future__ import annotations

import functools
from typing import Any

from airflow.configuration import conf


class BaseSecretsBackend:
    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_conn_value(self, conn_id: str) -> str | None:
        return None

    def get_variable(self, key: str) -> str | None:
        return None

    def deserialize_connection(self, conn_id: str, value: str) -> Any:
        from airflow.models.connection import Connection

        return Connection.from_text(value, conn_id)

    def get_connection(self, conn_id: str) -> Any:
        return (value := self.get_conn_value(conn_id)) and self.deserialize_connection(conn_id, value)


@functools.cache
def configured_backend() -> Any:
    backend = conf.getimport("secrets", "backend")
    return backend and backend(**conf.obeyed("secrets", "backend_kwargs") or {})
