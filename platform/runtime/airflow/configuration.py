"""`conf`: the settings that DAG code reads. An `AIRFLOW__SECTION__KEY` environment variable overrides each."""

from __future__ import annotations

import json
import os
from typing import Any

from airflow import settings
from airflow.exceptions import AirflowConfigException
from airflow.utils.types import NOTSET

AIRFLOW_HOME = settings.AIRFLOW_HOME
_DEFAULTS = {
    ("core", "airflow_home"): settings.AIRFLOW_HOME,
    ("core", "default_timezone"): "utc",
    ("core", "executor"): "CeleryExecutor",
    ("core", "max_active_runs_per_dag"): "16",
    ("core", "max_active_tasks_per_dag"): "16",
    ("core", "enable_xcom_pickling"): "False",
    ("core", "unit_test_mode"): "False",
    ("logging", "base_log_folder"): f"{settings.AIRFLOW_HOME}/logs",
    ("logging", "logging_level"): "INFO",
    ("operators", "default_deferrable"): "False",
    ("operators", "default_owner"): "airflow",
    ("operators", "default_queue"): "default",
    ("scheduler", "catchup_by_default"): str(settings.DIALECT == 2),
}


class AirflowConfigParser:
    def get(self, section: str, key: str, fallback: Any = NOTSET, **_: Any) -> Any:
        value = os.environ.get(f"AIRFLOW__{section}__{key}".upper(), _DEFAULTS.get((section.lower(), key.lower())))
        if value is None and fallback is NOTSET:
            raise AirflowConfigException(f"There is no setting {key!r} in the section {section!r}.")
        return fallback if value is None else value

    get_mandatory_value = get

    def has_option(self, section: str, option: str) -> bool:
        return self.get(section, option, None) is not None

    def getboolean(self, section: str, key: str, **options: Any) -> bool:
        return str(self.get(section, key, **options)).strip().lower() in ("1", "t", "true")

    def getint(self, section: str, key: str, **options: Any) -> int:
        return int(self.get(section, key, **options))

    def getfloat(self, section: str, key: str, **options: Any) -> float:
        return float(self.get(section, key, **options))

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return json.loads(self.get(section, key)) if self.has_option(section, key) else fallback

    def __repr__(self) -> str:
        return "<Airflow configuration>"


conf = AirflowConfigParser()
get, getboolean, getint, getfloat, has_option = conf.get, conf.getboolean, conf.getint, conf.getfloat, conf.has_option
