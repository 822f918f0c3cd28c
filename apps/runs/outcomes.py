"""Recording how tries ended, and in the same transaction what that means for their runs."""

from __future__ import annotations

import json
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from apps.jobs.services import wake
from apps.runs import progress
from apps.runs.claims import Claim
from apps.runs.logs import Piece
from dagyard import db
from dagyard_core.progress import Instance
from dagyard_core.retries import retry_delay, state_after_failure
from dagyard_core.states import RunState, TaskState
from dagyard_core.wire import Outcome

_RUNS_REMEMBERED = 2000


class Result(NamedTuple):
    claim: Claim
    outcome: Outcome
    log: Piece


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
        tracked = {}
        for run in (run for run in runs if run.state == RunState.RUNNING):
            revision, known = self._runs.pop(run.id, (None, None))
            if known is None or revision != run.revision - 1:
                known = progress.load(run.id, run.version_id, run.logical_date)
            else:
                for row in (row for row in finished if row.run_id == run.id and row.due_at is None):
                    state, skips = row.state and TaskState(row.state), row.skips and json.loads(row.skips)
                    known.progress.record(Instance(row.task_id, row.map_index, state, row.result_length, skips))
            tracked[run.id] = known
            self._runs[run.id] = run.revision, known
        ended = [run.pk for run in progress.advance(tracked.values())]
        for pk in ended:
            del self._runs[pk]
        while len(self._runs) > _RUNS_REMEMBERED:
            self._runs.popitem(last=False)
        return ended


def _row(result: Result) -> dict[str, Any]:
    claim, outcome, log = result
    state, wait = TaskState(outcome.state), None
    task = claim.version.graph.tasks.get(claim.task_id)
    if state == TaskState.UP_FOR_RESCHEDULE:
        wait = outcome.wait_seconds
    elif state == TaskState.FAILED and task and not outcome.final:
        state = state_after_failure(try_number=claim.try_number, max_tries=claim.max_tries)
        wait = retry_delay(task, claim.try_number, seed=str(claim.pk)) if state == TaskState.UP_FOR_RETRY else None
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
        "log_end": log.end,
        "log_text": log.text,
        "log_file": log.file,
    }


# Without this lock, two parents that end together would each see the other unfinished, and their join would never run.
_LOCK_RUNS = """
UPDATE runs_dagrun SET revision = revision + 1
WHERE id = ANY(ARRAY(SELECT id FROM runs_dagrun WHERE id = ANY(%(pks)s::bigint[]) ORDER BY id FOR NO KEY UPDATE))
RETURNING id, state, revision, version_id, logical_date
"""

# The outcome applies to an instance that is still running. One that was cleared meanwhile goes back to having no
# state, and one that was marked keeps its mark.
_FINISH = """
WITH result AS (
    SELECT result.*, held.state = 'running' AS applies, held.log_size AS log_start
    FROM json_to_recordset(%(results)s::json) AS result (
        id bigint, lease uuid, version bigint, state text, wait float8, error text, value text, length int, skips text,
        log_end bigint, log_text text, log_file text
    ), LATERAL (
        SELECT state, log_size FROM runs_taskinstance WHERE id = result.id AND lease IS NOT DISTINCT FROM result.lease
        FOR NO KEY UPDATE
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
        try_is_open = applies IS TRUE AND result.state = 'up_for_reschedule',
        reschedules = reschedules + (result.state = 'up_for_reschedule')::int,
        log_size = greatest(log_end, log_start)
    FROM result WHERE ti.id = result.id
    RETURNING ti.*, version, applies, value, log_start, log_end, log_text, log_file
), tries AS (
    INSERT INTO runs_tasktry (project_id, instance_id, version_id, number, state, started_at, ended_at, error)
    SELECT project_id, id, version, try_number, coalesce(nullif(state, 'up_for_retry'), 'failed'), started_at,
        clock_timestamp(), error
    FROM finished WHERE NOT try_is_open
), xcoms AS (
    INSERT INTO runs_xcom (project_id, instance_id, key, value, created_at)
    SELECT project_id, id, 'return_value', value, now() FROM finished WHERE applies AND value IS NOT NULL
    ON CONFLICT (instance_id, key) DO UPDATE SET value = excluded.value, created_at = excluded.created_at
), logs AS (
    INSERT INTO runs_logchunk (project_id, instance_id, try_number, "end", text, file)
    SELECT project_id, id, try_number, log_end, log_text, log_file FROM finished WHERE log_end > log_start
)
SELECT run_id, task_id, map_index, state, due_at, result_length, skips FROM finished
"""
