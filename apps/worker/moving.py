"""The job that reads another Airflow's runs."""

from __future__ import annotations

import json

from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.moving.history import history_record
from apps.moving.models import HistoryImport
from apps.projects import keys
from apps.projects.models import Project
from apps.worker import chores
from apps.worker.sandboxes import Sandboxes
from dagyard.errors import InvalidError
from dagyard_core.history import History

_SECONDS = 3600
_DAGS_AT_ONCE = 20  # So that few are paused there and not yet running here, should anything fail.


def bring_history(_: Sandboxes, project: Project, pk: int) -> None:
    if not (wish := HistoryImport.objects.exclude(sealed="").filter(pk=pk).first()):
        return
    request = json.loads(keys.unwrap(project.wrapped_key).decrypt(wish.sealed))
    request |= {"url": wish.url, "count": wish.runs, "take_over": wish.paused == HistoryImport.Paused.MOVE}
    wish.report = wish.report or {}
    dags = list(Dag.objects.filter(is_active=True).exclude(dag_id__in=wish.report).order_by("dag_id"))
    while not wish.failure and (batch := dags[:_DAGS_AT_ONCE]):
        del dags[:_DAGS_AT_ONCE]
        request["dags"] = {dag.dag_id: current_version(dag).spec.schedule.kind != "never" for dag in batch}
        try:
            history = chores.run(project, "old_airflow", History, request, seconds=_SECONDS)
        except InvalidError as error:
            history = History(failure=str(error))
        for dag in (dag for dag in batch if dag.dag_id in history.dags):
            if problem := (old := history.dags[dag.dag_id]).problem:
                wish.report[dag.dag_id] = {"runs": 0, "is_paused": dag.is_paused, "problem": problem}
            else:
                wish.report[dag.dag_id] = history_record(dag=dag, old=old, paused=wish.paused)
        wish.failure = history.failure.replace("\0", "")
        wish.save(update_fields=["report"])
    wish.sealed = ""
    wish.save(update_fields=["sealed", "failure"])
