"""The client that Airflow's own command line used."""

from __future__ import annotations

from typing import Any

from airflow.api.common.trigger_dag import trigger_dag


class Client:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    trigger_dag = staticmethod(trigger_dag)


get_current_api_client = Client
