from __future__ import annotations

import glob
import os
from typing import Any

from airflow.configuration import conf
from airflow.hooks.filesystem import FSHook
from airflow.sensors.base import BaseSensorOperator


def has_file(pattern: str, recursive: bool) -> bool:
    matches = glob.iglob(pattern, recursive=recursive)
    return any(os.path.isfile(path) or any(files for _, _, files in os.walk(path)) for path in matches)


class FileSensor(BaseSensorOperator):
    """Waits for a file that matches a pattern, or for a matching folder with a file in it."""

    template_fields = ("filepath",)

    def __init__(
        self,
        *,
        filepath: Any,
        fs_conn_id: str = "fs_default",
        recursive: bool = False,
        deferrable: bool = conf.obeyed("operators", "default_deferrable"),
        start_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filepath, self.fs_conn_id, self.recursive, self.deferrable = filepath, fs_conn_id, recursive, deferrable
        if deferrable:
            self.mode = "reschedule"

    @property
    def path(self) -> str:
        return os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath)

    def poke(self, context: Any) -> bool:
        self.log.info("Looking for %s", pattern := self.path)
        return has_file(pattern, self.recursive)
