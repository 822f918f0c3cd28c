"""The end of a run, however it comes, and what that sets off. The caller holds the run's lock."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.db import transaction
from django_scopes import scope

from apps.alerts.occurrences import Happened, note
from apps.dags.models import Dag
from apps.dags.selectors import Version, version_get
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.runs.models import Callback, DagRun
from dagyard import db
from dagyard_core.states import RunState, TaskState


class Ending(NamedTuple):
    pk: int
    version: Version
    state: RunState
    reason: str | None  # What its callback is told. None to call none.


def runs_end(endings: Sequence[Ending], *, also_check: Collection[int] = ()) -> None:
    """`also_check` are more DAGs for the scheduler to look at, given here so that all are locked in one order."""
    outcomes = json.dumps([{"run": ending.pk, "state": ending.state} for ending in endings])
    for row in db.query(_END, outcomes=outcomes, dags=list(also_check)):
        if not row.is_active:
            job_request(project_id=row.project_id, kind=Job.Kind.CARRY, subject=row.deployment_id)
    for pk, version, state, reason in endings:
        if reason and state in version.spec.calls_back_on:
            callback_request(version, run_id=pk, state=state.value, reason=reason)
        if state == RunState.FAILED and version.spec.pause_after_failures > 0:
            _pause_if_failing(version)
    # A run that a person marks as failed is no news.
    note(_happened(ending) for ending in endings if ending.reason or ending.state == RunState.SUCCESS)
    wake("tick")


def _happened(ending: Ending) -> Happened:
    events = ("run_failed", "recovered") if ending.state == RunState.FAILED else ()
    detail = ending.reason or "" if events else "success"
    return Happened(ending.version.deployment.project_id, "run", events, detail, ending.version.dag_pk, ending.pk)


def callback_request(version: Version, **fields: object) -> None:
    callback = Callback(project=version.project, version_id=version.pk, **fields)
    callback.save()
    job_request(project_id=version.project.pk, kind=Job.Kind.CALLBACK, subject=callback.pk)


def _pause_if_failing(version: Version) -> None:
    count = version.spec.pause_after_failures
    with scope(project=version.project):
        newest = DagRun.objects.filter(dag=version.dag_pk).order_by("-logical_date", "-pk")[:count]
        if list(newest.values_list("state", flat=True)).count(RunState.FAILED) == count:
            Dag.objects.filter(pk=version.dag_pk).update(is_paused=True)


def instances_stop(
    run_pk: int,
    *,
    begun: TaskState,
    ready: TaskState,
    waiting: TaskState | None,
    reason: str,
    spare: Collection[str] = (),
) -> None:
    """Give a state to each unfinished instance: those in mid-try, those between tries, and those with no state."""
    states = {"begun": begun.value, "ready": ready.value, "waiting": waiting and waiting.value}
    db.query(_STOP, run=run_pk, reason=reason, spare=list(spare), **states)
    wake("check_leases")


@transaction.atomic
def time_out_one() -> bool:
    """Fail a run that is past its dagrun_timeout. Returns whether there was one."""
    for run in db.query(_TIMED_OUT):
        version, skipped = version_get(run.version_id), TaskState.SKIPPED
        waiting = skipped if version.deployment.dialect == 3 else None
        instances_stop(
            run.id, begun=skipped, ready=skipped, waiting=waiting, reason="The run passed its dagrun_timeout."
        )
        runs_end([Ending(run.id, version, RunState.FAILED, "timed_out")])
        return True
    return False


# The DAG is always checked again: whether it was waiting for room cannot be known without its lock.
_END = """
WITH ended AS (
    UPDATE runs_dagrun run
    SET state = outcome.state, ended_at = clock_timestamp(), timeout_at = NULL, revision = revision + 1
    FROM json_to_recordset(%(outcomes)s::json) AS outcome (run bigint, state text)
    WHERE run.id = outcome.run
    RETURNING run.dag_id, run.version_id
), checked AS (
    UPDATE dags_dag SET check_at = least(check_at, now()) WHERE id = ANY(ARRAY(
        SELECT id FROM dags_dag WHERE id = ANY(ARRAY(SELECT dag_id FROM ended) || %(dags)s::bigint[])
        ORDER BY id FOR NO KEY UPDATE
    ))
)
SELECT DISTINCT version.project_id, version.deployment_id, deployment.status = 'active' AS is_active
FROM ended
JOIN dags_dagversion version ON version.id = ended.version_id
JOIN deployments_deployment deployment ON deployment.id = version.deployment_id
"""

_STOP = """
UPDATE runs_taskinstance SET
    state = CASE WHEN state IS NULL THEN %(waiting)s::text
        WHEN state IN ('running', 'restarting', 'deferred', 'awaiting_input', 'up_for_reschedule')
            THEN %(begun)s::text
        ELSE %(ready)s::text END,
    ended_at = now(), due_at = NULL, deferral = NULL, try_is_open = false, error = %(reason)s
WHERE run_id = %(run)s AND task_id <> ALL(%(spare)s::text[]) AND (state IS NOT NULL OR %(waiting)s::text IS NOT NULL)
    AND coalesce(state, '') NOT IN ('success', 'failed', 'upstream_failed', 'skipped', 'removed')
"""

_TIMED_OUT = "SELECT id, version_id FROM runs_dagrun WHERE timeout_at <= now() LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED"
