"""Recording how tries ended, and in the same transaction what that means for their runs."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import F
from django_scopes import scope

from apps.alerts.occurrences import Happened, note
from apps.assets.services import events_record
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.runs import deferrals, inputs, progress
from apps.runs.claims import Claim
from apps.runs.endings import callback_request, instances_stop
from apps.runs.logs import Piece
from apps.runs.models import DagRun, TaskInstance, XCom
from apps.runs.resets import instances_reset
from dagyard import db
from dagyard_core import limits
from dagyard_core.progress import Instance
from dagyard_core.retries import retry_delay, state_after_failure
from dagyard_core.states import RunState, TaskState
from dagyard_core.wire import Outcome, Repeat

_RUNS_REMEMBERED = 2000


class Result(NamedTuple):
    claim: Claim
    outcome: Outcome
    log: Piece
    died: bool = False  # The outcome is the host's own, so the task has not run its callbacks.
    rendered: str | None = None


class Recorder:
    """Remembers each run's state machine, and trusts it for as long as the run's revision is the one that it left."""

    def __init__(self) -> None:
        self._runs: OrderedDict[int, tuple[int, progress.Tracked]] = OrderedDict()

    def forget(self) -> None:
        """After a transaction that did not commit."""
        self._runs.clear()

    def record(self, results: Sequence[Result]) -> list[int]:
        """A result whose lease is no longer its own is dropped. Returns the runs that ended."""
        runs = db.query(_LOCK_RUNS, pks=list({result.claim.run_pk for result in results}))
        finished = db.query(_FINISH, results=json.dumps([_row(result) for result in results]))
        if any(row.due_at for row in finished):
            wake("tick")
        by_lease = {result.claim.lease: result for result in results}
        aftermath = _Aftermath()
        for row in finished:
            if row.applies:
                aftermath.add(by_lease[row.held_by], TaskState(row.state))
        note(aftermath.happenings)
        tracked = {}
        for run in (run for run in runs if run.state == RunState.RUNNING):
            revision, known = self._runs.pop(run.id, (None, None))
            news = [row for row in finished if row.run_id == run.id]
            if known is None or revision != run.revision - 1 or run.id in aftermath.changed_runs:
                known, news = progress.load(run), [row for row in news if row.skips]
            for row in news:
                state, skips = row.state and TaskState(row.state), row.skips and json.loads(row.skips)
                known.progress.record(Instance(row.task_id, row.map_index, state, row.result_length, skips))
            tracked[run.id] = known
            self._runs[run.id] = run.revision, known
        ended = progress.advance(tracked.values(), also_check=aftermath.dags_to_check)
        for pk in ended:
            del self._runs[pk]
        while len(self._runs) > _RUNS_REMEMBERED:
            self._runs.popitem(last=False)
        return ended


class _Aftermath:
    """What outcomes set off beyond their runs' graphs."""

    def __init__(self) -> None:
        self.changed_runs: set[int] = set()
        self.dags_to_check: set[int] = set()
        self.happenings: list[Happened] = []

    def add(self, result: Result, state: TaskState) -> None:
        claim, outcome, version = result.claim, result.outcome, result.claim.version
        if outcome.updates and state == TaskState.SUCCESS:
            with scope(project=version.project):
                _, dags = events_record(version.project, outcome.updates, source_pk=claim.pk)
            self.dags_to_check |= dags
        if outcome.question:
            with scope(project=version.project):
                inputs.request_store(claim.pk, version.project, outcome.question)
        if outcome.repeat and state == TaskState.SUCCESS:
            with scope(project=version.project):
                _repeat(claim, outcome.repeat)
            self.changed_runs.add(claim.run_pk)
        if outcome.deferral and outcome.deferral.trigger:
            job_request(project_id=version.project.pk, kind=Job.Kind.TRIGGERS, subject=version.deployment.pk)
        task = version.graph.tasks.get(claim.task_id)
        if (mails := bool(task and state in task.mails_on)) or state == TaskState.FAILED:
            which = version.dag_pk, claim.pk, claim.try_number
            self.happenings.append(
                Happened(version.project.pk, "task", ("task_failed",), state.value, *which, always=mails)
            )
        if result.died and task and task.calls_back:
            about = {"run_id": claim.run_pk, "instance_id": claim.pk, "try_number": claim.try_number}
            callback_request(version, state=state.value, reason=outcome.error, **about)
        if state == TaskState.FAILED and version.spec.fail_fast:
            instances_stop(
                claim.run_pk,
                begun=TaskState.FAILED,
                ready=TaskState.SKIPPED,
                waiting=TaskState.SKIPPED,
                reason=f"The DAG fails fast, and {claim.task_id} failed.",
                spare=[task.task_id for task in version.spec.tasks if task.role == "teardown"],
            )
            self.changed_runs.add(claim.run_pk)


def _repeat(gate: Claim, repeat: Repeat) -> None:
    """An iteration of a loop is one more try of each of its tasks."""
    instances = TaskInstance.objects.filter(run=gate.run_pk, task_id__in=repeat.task_ids)
    XCom.objects.filter(instance__in=instances).delete()
    instances_reset(instances, dialect=2)  # Which numbers a try only when it starts.
    TaskInstance.objects.filter(pk=gate.pk).update(loop=repeat.memory.replace("\0", ""))
    DagRun.objects.filter(pk=gate.run_pk).update(edits=F("edits") + 1)


def _row(result: Result) -> dict[str, Any]:
    claim, outcome, log, _, rendered = result
    state, wait = TaskState(outcome.state), None
    task = claim.version.graph.tasks.get(claim.task_id)
    if state == TaskState.UP_FOR_RESCHEDULE:
        wait = outcome.wait_seconds or 0
    elif outcome.deferral:
        wait = outcome.wait_seconds
    elif state == TaskState.FAILED and task and not outcome.final:
        state = state_after_failure(try_number=claim.try_number, max_tries=claim.max_tries)
        if state == TaskState.UP_FOR_RETRY and (wait := outcome.wait_seconds) is None:
            wait = retry_delay(task, claim.try_number, seed=str(claim.pk))
    succeeded = state == TaskState.SUCCESS
    return {
        "id": claim.pk,
        "lease": str(claim.lease),
        "version": claim.version.pk,
        "state": state,
        "wait": wait,
        "error": outcome.error.replace("\0", ""),
        "value": outcome.value.replace("\0", "") if succeeded and outcome.value else None,
        "length": outcome.length if succeeded else None,
        "skips": json.dumps(outcome.skips) if succeeded and outcome.skips else None,
        "deferral": outcome.deferral and deferrals.seal(claim.version.project, outcome.deferral),
        "deployment": claim.version.deployment.pk if outcome.deferral and outcome.deferral.trigger else None,
        "label": outcome.label and outcome.label.replace("\0", "")[: limits.ID_LENGTH],
        "links": json.dumps(outcome.links) if outcome.links else None,
        "rendered": rendered,
        "memory": outcome.peak_memory,
        "cpu": outcome.cpu_seconds,
        "log_end": log.end,
        "log_text": log.text,
        "log_file": log.file,
    }


# Without this lock, two parents that end together would each see the other unfinished, and their join would never run.
_LOCK_RUNS = """
UPDATE runs_dagrun SET revision = revision + 1
WHERE id = ANY(ARRAY(SELECT id FROM runs_dagrun WHERE id = ANY(%(pks)s::bigint[]) ORDER BY id FOR NO KEY UPDATE))
RETURNING id, state, revision, version_id, logical_date, run_type
"""

# The outcome applies to an instance that is still running. One that was cleared meanwhile goes back to having no
# state, and one that was marked keeps its mark.
_FINISH = """
WITH result AS (
    SELECT result.*, held.state = 'running' AS applies, held.log_size AS log_start,
        coalesce(result.rendered, held.rendered) AS fields
    FROM json_to_recordset(%(results)s::json) AS result (
        id bigint, lease uuid, version bigint, state text, wait float8, error text, value text, length int, skips text,
        deferral text, deployment bigint, label text, links text, log_end bigint, log_text text, log_file text,
        rendered text, memory bigint, cpu float8
    ), LATERAL (
        SELECT state, log_size, rendered FROM runs_taskinstance
        WHERE id = result.id AND lease IS NOT DISTINCT FROM result.lease FOR NO KEY UPDATE
    ) held
), finished AS (
    UPDATE runs_taskinstance ti SET
        lease = NULL,
        lease_expires_at = NULL,
        state = CASE WHEN applies THEN result.state ELSE nullif(ti.state, 'restarting') END,
        due_at = CASE WHEN applies THEN clock_timestamp() + make_interval(secs => wait) END,
        ended_at = CASE WHEN applies THEN clock_timestamp() ELSE ti.ended_at END,
        error = CASE WHEN applies THEN result.error ELSE ti.error END,
        result_length = CASE WHEN applies THEN length END,
        skips = CASE WHEN applies THEN result.skips END,
        deferral = CASE WHEN applies AND result.state = 'up_for_reschedule' THEN ti.deferral
            WHEN applies THEN result.deferral END,
        trigger_deployment_id = result.deployment,
        try_is_open = applies IS TRUE AND result.state IN ('up_for_reschedule', 'deferred', 'awaiting_input'),
        label = coalesce(result.label, ti.label),
        links = result.links,
        rendered = CASE WHEN result.state IN ('up_for_reschedule', 'deferred', 'awaiting_input') THEN fields END,
        loop = CASE WHEN applies AND result.state = 'success' THEN NULL ELSE ti.loop END,
        reschedules = reschedules + (result.state = 'up_for_reschedule')::int,
        log_size = greatest(log_end, log_start)
    FROM result WHERE ti.id = result.id
    RETURNING ti.*, result.lease AS held_by, version, applies, value, log_start, log_end, log_text, log_file,
        fields, memory, cpu
), tries AS (
    INSERT INTO runs_tasktry (
        project_id, instance_id, version_id, number, state, started_at, ended_at, error, rendered, peak_memory,
        cpu_seconds
    )
    SELECT project_id, id, version, try_number, coalesce(nullif(state, 'up_for_retry'), 'failed'), started_at,
        clock_timestamp(), error, fields, memory, cpu
    FROM finished WHERE NOT try_is_open
), xcoms AS (
    INSERT INTO runs_xcom (project_id, instance_id, key, value, created_at)
    SELECT project_id, id, 'return_value', value, now() FROM finished WHERE applies AND value IS NOT NULL
    ON CONFLICT (instance_id, key) DO UPDATE SET value = excluded.value, file = '', created_at = excluded.created_at
), logs AS (
    INSERT INTO runs_logchunk (project_id, instance_id, try_number, "end", text, file)
    SELECT project_id, id, try_number, log_end, log_text, log_file FROM finished WHERE log_end > log_start
)
SELECT held_by, applies, run_id, task_id, map_index, state, due_at, result_length, skips FROM finished
"""
