import os
from typing import Any

import pendulum

from dagyard_core import wire

DIALECT = int(os.environ.get("DAGYARD_DIALECT", "2"))
AIRFLOW_HOME = wire.HOME
DAGS_FOLDER = os.environ.get("AIRFLOW__CORE__DAGS_FOLDER", f"{AIRFLOW_HOME}/dags")
PLUGINS_FOLDER = os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER", f"{AIRFLOW_HOME}/plugins")
TIMEZONE = pendulum.UTC


def __getattr__(name: str) -> Any:
    if name != "Session":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from airflow.models.query import Session

    return Session
