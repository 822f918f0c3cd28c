import json
import os
import sys
from typing import Any

import pendulum

from airflow.configuration import AIRFLOW_HOME, DIALECT, conf

__all__ = ["AIRFLOW_HOME", "DIALECT", "conf", "json"]

DAGS_FOLDER = os.environ.get("AIRFLOW__CORE__DAGS_FOLDER", f"{AIRFLOW_HOME}/dags")
PLUGINS_FOLDER = os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER", f"{AIRFLOW_HOME}/plugins")
TIMEZONE = pendulum.timezone(conf.obeyed("core", "default_timezone"))
WEB_COLORS = {"LIGHTBLUE": "#4d9de0", "LIGHTORANGE": "#FF9933"}


def pod_mutation_hook(pod: Any) -> None:
    if hook := getattr(sys.modules.get("airflow_local_settings"), "pod_mutation_hook", None):
        hook(pod)


def __getattr__(name: str) -> Any:
    if name != "Session":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airflow.models.query import Session

    return Session
