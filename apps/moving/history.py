"""Bringing DAGs' recent runs over from another Airflow, so that each goes on here where it was there."""

from __future__ import annotations

import json
import re
from typing import Any

from django.db import transaction

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock
from apps.dags.services import dag_set_paused
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.moving.models import HistoryImport
from apps.projects import keys
from apps.projects.models import Project
from apps.projects.walls import egress_of
from apps.runs.models import DagRun, TaskInstance
from apps.runs.scheduling import dag_schedule
from dagyard.errors import ConflictError, InvalidError
from dagyard.reach import checked_url
from dagyard_core.history import OldDag, OldRun
from dagyard_core.spec import TaskSpec
from dagyard_core.states import FINISHED

DEFAULT_RUNS, MOST_RUNS = 25, 1000


def history_request(
    *,
    project: Project,
    url: str,
    paused: str,
    runs: int = DEFAULT_RUNS,
    user: str = "",
    password: str = "",
    token: str = "",
) -> HistoryImport:
    url = re.sub(r"(/home|/dags|/api/v[12])?/*([?#].*)?$", "", url, count=1)
    checked_url(egress_of(project), url, "Airflow's address")
    if not (token.isascii() and token.isprintable()):
        raise InvalidError("The token holds a character that no token has.")
    if project.is_preview and paused == HistoryImport.Paused.MOVE:
        raise ConflictError("A preview runs no schedule, so it cannot take any over.")
    with transaction.atomic():
        project.lock()
        if not Dag.objects.filter(is_active=True).exists():
            raise ConflictError("Deploy the DAGs first. Runs are brought over for those that the project has.")
        if HistoryImport.objects.exclude(sealed="").exists():
            raise ConflictError("An import is under way.")
        sealed = keys.unwrap(project.wrapped_key).encrypt(
            json.dumps({"user": user, "password": password, "token": token}).encode()
        )
        last = HistoryImport.objects.filter(url=url, paused=HistoryImport.Paused.MOVE).order_by("pk").last()
        request = HistoryImport.objects.create(
            taking=last.taking if last and paused == last.paused else [],
            project=project,
            url=url,
            sealed=sealed.decode(),
            runs=runs,
            paused=paused,
        )
        job_request(project_id=project.pk, kind=Job.Kind.MOVE, subject=request.pk)
    return request


def _instances(run: DagRun, old: OldRun, specs: dict[str, TaskSpec]) -> list[TaskInstance]:
    rows = []
    for task in {(task.task_id, task.map_index): task for task in old.tasks}.values():
        spec = specs.get(task.task_id) or TaskSpec(task.task_id)
        rows.append(
            TaskInstance(
                project_id=run.project_id,
                run=run,
                task_id=task.task_id,
                map_index=task.map_index,
                state=task.state if task.state in FINISHED else None,
                operator=task.operator or spec.operator,
                pool=spec.pool,
                lane=spec.pool,
                pool_slots=spec.pool_slots,
                queue=spec.queue,
                priority=spec.priority_weight,
                max_tries=spec.retries,
                try_number=max(0, task.try_number),
                first_started_at=task.start_date,
                started_at=task.start_date,
                ended_at=task.end_date,
            )
        )
    return rows


@transaction.atomic
def history_record(*, dag: Dag, old: OldDag, paused: bool | None) -> dict[str, Any]:
    """A run that the DAG has already, by id or by date, stays as it is."""
    dag, count = dag_lock(dag.pk), 0
    version = current_version(dag)
    specs = {task.task_id: task for task in version.spec.tasks}
    for each in sorted(old.runs, key=lambda run: run.run_after):
        if dag.runs.filter(run_id=each.run_id).exists() or (
            each.logical_date and dag.runs.filter(logical_date=each.logical_date).exists()
        ):
            continue
        same = (
            "run_id",
            "run_type",
            "state",
            "run_after",
            "logical_date",
            "data_interval_start",
            "data_interval_end",
            "conf",
            "note",
        )
        run = DagRun(
            project_id=dag.project_id,
            dag=dag,
            version_id=version.pk,
            revision=1,
            **{name: getattr(each, name) for name in same},
        )
        run.queued_at, run.started_at, run.ended_at = each.start_date or each.run_after, each.start_date, each.end_date
        run.save()
        TaskInstance.objects.bulk_create(_instances(run, each, specs), batch_size=1000)
        count += 1
    if last := next((run for run in old.runs if run.run_id == old.last_scheduled), None):
        start, end = last.data_interval_start or last.run_after, last.data_interval_end or last.run_after
        if not dag.last_interval_end or dag.last_interval_end < end:
            dag.last_interval_start, dag.last_interval_end, dag.is_planned = start, end, False
            dag.save(update_fields=["last_interval_start", "last_interval_end", "is_planned"])
    if paused is not None:
        dag = dag_set_paused(dag=dag, paused=paused)
    dag_schedule(dag)
    return {"runs": count, "is_paused": dag.is_paused, "problem": ""}
