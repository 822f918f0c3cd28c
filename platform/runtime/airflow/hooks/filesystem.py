from __future__ import annotations

from typing import Any

from airflow.hooks.base import BaseHook


class FSHook(BaseHook):
    def __init__(self, fs_conn_id: str = "fs_default", **kwargs: Any) -> None:
        self.conn = self.get_connection(kwargs.get("conn_id", fs_conn_id))
        self.basepath: str = self.conn.extra_dejson.get("path", "")

    def get_path(self) -> str:
        return self.basepath
