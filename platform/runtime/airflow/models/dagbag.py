from __future__ import annotations

import os
from typing import Any

from airflow import settings
from airflow.models import dag as dag_module
from airflow.models.dag import DAG
from dagyard_runner import loader


class DagBag:
    """The DAGs of the deployment's files, or of those under one path. It imports them."""

    _is_filling = False  # A file that makes one at import would otherwise import itself without end.

    def __init__(self, dag_folder: Any = None, *_: Any, **__: Any) -> None:
        self.dag_folder = os.path.abspath(dag_folder or settings.DAGS_FOLDER)
        self.dags: dict[str, DAG] = {}
        self.import_errors: dict[str, str] = {}
        if not DagBag._is_filling:
            self.collect_dags()

    def collect_dags(self, *_: Any, **__: Any) -> None:
        outer, DagBag._is_filling = dag_module.registered_dags[:], True
        try:
            for name in loader.discover():
                if f"{settings.AIRFLOW_HOME}/{name}/".startswith(f"{self.dag_folder}/"):
                    dag_module.registered_dags.clear()
                    file = loader.load(name)
                    self.dags |= file.dags
                    self.import_errors |= {file.path: file.problem.trace} if file.problem else {}
        finally:
            dag_module.registered_dags[:], DagBag._is_filling = outer, False

    collect_dags_from_db = collect_dags

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def get_dag(self, dag_id: str, session: object = None) -> DAG | None:
        return self.dags.get(dag_id)

    def size(self) -> int:
        return len(self.dags)
