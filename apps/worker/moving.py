"""The job that reads another Airflow's runs."""

from __future__ import annotations

import json

from django.db import transaction

from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.moving.history import history_record
from apps.moving.models import HistoryImport
from apps.projects import keys
from apps.projects.models import Project
from apps.worker import chores
from apps.worker.sandboxes import Sandboxes
from dagyard.errors import InvalidError
from dagyard_core.history import History, OldDag

_SECONDS = 3600
_DAGS_AT_ONCE = 20  # So that few are paused there and not yet running here at any time.


def _read(project: Project, wish: HistoryImport, dags: list[Dag], count: int) -> dict[str, OldDag]:
    """Raises InvalidError if that Airflow cannot be read at all."""
    request = json.loads(keys.unwrap(project.wrapped_key).decrypt(wish.sealed))
    request |= {"url": wish.url, "count": count, "take_over": wish.taking}
    request["dags"] = {dag.dag_id: current_version(dag).spec.schedule.kind != "never" for dag in dags}
    if (history := chores.run(project, "old_airflow", History, request, seconds=_SECONDS)).failure:
        raise InvalidError(history.failure.replace("\0", ""))
    return history.dags


def _bring(project: Project, wish: HistoryImport, dags: list[Dag]) -> None:
    flags = _read(project, wish, dags, 0)
    if wish.paused == HistoryImport.Paused.MOVE:
        # Stored before any is paused, or a second attempt would take it for one that was not running.
        wish.taking = sorted({*wish.taking, *(dag.dag_id for dag in dags if not flags[dag.dag_id].is_paused)})
        wish.save(update_fields=["taking"])
    histories = _read(project, wish, [dag for dag in dags if not flags[dag.dag_id].problem], wish.runs)
    for dag in dags:
        old = histories.get(dag.dag_id) or flags[dag.dag_id]
        with transaction.atomic():
            if old.problem:
                wish.report[dag.dag_id] = {"runs": 0, "is_paused": dag.is_paused, "problem": old.problem}
            else:
                copied = flags[dag.dag_id].is_paused if wish.paused == HistoryImport.Paused.COPY else None
                wish.report[dag.dag_id] = history_record(
                    dag=dag, old=old, paused=False if dag.dag_id in wish.taking else copied
                )
            if not old.problem or not old.may_be_paused:
                wish.taking = [each for each in wish.taking if each != dag.dag_id]
            wish.save(update_fields=["report", "taking"])


def bring_history(_: Sandboxes, project: Project, pk: int) -> None:
    if not (wish := HistoryImport.objects.exclude(sealed="").filter(pk=pk).first()):
        return
    wish.report = wish.report or {}
    dags = list(Dag.objects.filter(is_active=True).exclude(dag_id__in=wish.report).order_by("dag_id"))
    try:
        for start in range(0, len(dags), _DAGS_AT_ONCE):
            _bring(project, wish, dags[start : start + _DAGS_AT_ONCE])
    except InvalidError as error:
        owed = f" These may be paused there until you import again: {', '.join(wish.taking)}."
        wish.failure = str(error) + owed * bool(wish.taking)
    wish.sealed = ""
    wish.save(update_fields=["sealed", "failure"])
