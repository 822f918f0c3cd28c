"""Loading a run's state machine from its rows, and writing back what it decides. The caller holds the run's lock."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from apps.dags.selectors import Version, version_get
from apps.jobs.services import wake
from apps.runs.endings import Ending, runs_end
from apps.runs.models import DagRun
from dagyard import db
from dagyard_core.progress import Changes, Instance, Progress
from dagyard_core.spec import TaskSpec
from dagyard_core.states import RunState, RunType, TaskState


class Tracked(NamedTuple):
    pk: int
    version: Version
    progress: Progress


def load(run: Any, *, is_new: bool = False) -> Tracked:
    """From a run, or a row with its columns."""
    statement = "SELECT task_id, map_index, state, result_length, skips FROM runs_taskinstance WHERE run_id = %(run)s"
    instances = [
        Instance(task_id, index, state and TaskState(state), length, skips and json.loads(skips))
        for task_id, index, state, length, skips in ([] if is_new else db.query(statement, run=run.id))
    ]
    version = version_get(run.version_id)
    # A backfill runs a task also for dates outside its start_date and end_date.
    date = None if run.run_type == RunType.BACKFILL_JOB else run.logical_date
    return Tracked(run.id, version, Progress(version.graph, instances, date))


def refresh(run: DagRun) -> None:
    """After something other than a task's own end has changed a running run."""
    advance([load(run)])
    wake("dispatch")


def skip(run: DagRun, task_ids: Iterable[str], reason: str) -> None:
    """For a run that has not started."""
    changes = Changes()
    for key in ((task_id, -1) for task_id in task_ids):
        changes.states[key], changes.reasons[key] = TaskState.SKIPPED, reason
    db.query(_DECIDE, rows=json.dumps(list(_rows(load(run, is_new=True), changes))))


def advance(runs: Iterable[Tracked], *, also_check: Collection[int] = ()) -> list[int]:
    """Store all that follows from what the runs were told. Returns those that ended."""
    rows: list[dict[str, Any]] = []
    ended = []
    for run in runs:
        changes = run.progress.advance()
        if changes.expanded:
            db.query(_EXPAND, run=run.pk, tasks=changes.expanded)
        rows += _rows(run, changes)
        if state := run.progress.outcome():
            ended.append(Ending(run.pk, run.version, state, "success" if state == RunState.SUCCESS else "task_failure"))
    if rows:
        db.query(_DECIDE, rows=json.dumps(rows))
    if ended or also_check:
        runs_end(ended, also_check=also_check)
    return [run.pk for run in ended]


def _rows(run: Tracked, changes: Changes) -> Iterator[dict[str, Any]]:
    graph = run.version.graph
    for (task_id, index), state in changes.states.items():
        task = graph.tasks.get(task_id) or TaskSpec(task_id)
        yield {
            "project": run.version.deployment.project_id,
            "run": run.pk,
            "task_id": task_id,
            "map_index": index,
            "state": state,
            "operator": task.operator,
            "pool": task.pool,
            "lane": f"{task.queue[:250]!r}{task.pool}/{task_id if task.is_gated else ''}",
            "pool_slots": task.pool_slots,
            "queue": task.queue,
            "priority": graph.priorities.get(task_id, 0),
            "retries": task.retries,
            "error": changes.reasons.get((task_id, index), ""),
        }


_EXPAND = """
UPDATE runs_taskinstance SET map_index = 0 WHERE run_id = %(run)s AND task_id = ANY(%(tasks)s) AND map_index = -1
"""

# Success here is that of a task with nothing to run, which counts as a try.
_DECIDE = """
INSERT INTO runs_taskinstance AS ti (
    project_id, run_id, task_id, map_index, state, operator, pool, lane, pool_slots, queue, priority, max_tries, error,
    try_number, scheduled_at, started_at, ended_at
)
SELECT project, run, task_id, map_index, state, operator, pool, lane, pool_slots, queue, priority, retries, error,
    (state IS NOT DISTINCT FROM 'success')::int,
    CASE WHEN state = 'scheduled' THEN now() END,
    CASE WHEN state = 'success' THEN now() END,
    CASE WHEN state <> 'scheduled' THEN now() END
FROM json_to_recordset(%(rows)s::json) AS decided (
    project bigint, run bigint, task_id text, map_index int, state text, operator text, pool text, pool_slots int,
    lane text, queue text, priority int, retries int, error text
)
ON CONFLICT (run_id, task_id, map_index) DO UPDATE SET
    state = excluded.state,
    error = excluded.error,
    due_at = NULL,
    deferral = NULL,
    result_length = NULL,
    scheduled_at = excluded.scheduled_at,
    started_at = CASE WHEN excluded.state = 'removed' THEN ti.started_at ELSE excluded.started_at END,
    ended_at = excluded.ended_at,
    try_number = ti.try_number + CASE WHEN ti.try_is_open THEN 0 ELSE excluded.try_number END,
    try_is_open = ti.try_is_open AND excluded.ended_at IS NULL,
    max_tries = ti.try_number - ti.try_is_open::int + excluded.max_tries,
    operator = CASE WHEN excluded.state = 'removed' THEN ti.operator ELSE excluded.operator END,
    pool = excluded.pool,
    lane = excluded.lane,
    pool_slots = excluded.pool_slots,
    queue = excluded.queue,
    priority = excluded.priority
"""
