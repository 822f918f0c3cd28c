"""Taking ready tasks under a lease, and keeping that lease."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings

from apps.dags.selectors import Version, version_get
from apps.runs import deferrals
from apps.runs.models import DagRun, Pool, describe_run
from dagyard import db, tallies
from dagyard_core.admission import Candidate, Limits, Obstacle, Queues, Seat, Usage, admit, obstacle
from dagyard_core.limits import STORAGE_SLACK
from dagyard_core.spec import DEFAULT_POOL, TaskSpec


@dataclass(frozen=True)
class Claim:
    """The right to run one try. Every write that it makes is fenced by its lease."""

    pk: int
    lease: UUID
    version: Version
    run_pk: int
    task_id: str
    map_index: int
    try_number: int
    max_tries: int
    log_size: int
    has_begun: bool = False
    run_edits: int = 0
    vault_revision: int = 0
    environment_revision: int | None = None
    logical_date: datetime | None = None
    job: dict[str, Any] | None = None  # What the sandbox is told.

    @property
    def names(self) -> dict[str, object]:
        """For the server's log."""
        place = {"project": self.version.project.pk, "dag": self.version.spec.dag_id, "run": self.run_pk}
        return place | {"task": self.task_id, "map_index": self.map_index, "try_number": self.try_number}


def _candidates(lanes: list[Any]) -> dict[tuple[int, str], list[Candidate]]:
    """The first few ready instances of each lane."""
    lanes = [lane for lane in lanes if lane.heads]
    gates = {lane.id: version_get(lane.version_id).graph.tasks.get(lane.task_id) for lane in lanes if lane.is_gated}
    pasts = _unfinished_pasts([(lane, task) for lane in lanes if (task := gates.get(lane.id)) and task.depends_on_past])
    candidates = {}
    for lane in lanes:
        pool = Pool.DEFAULT_SLOTS if lane.pool_size is None and lane.pool == DEFAULT_POOL else lane.pool_size
        task = gates.get(lane.id)
        own = (task.max_active_in_dag, task.max_active_in_run, pasts.get(lane.id)) if task else ()
        parallelism = version_get(lane.version_id).spec.parallelism
        limits = Limits(lane.running_tasks, lane.max_active_tasks, lane.dialect == 3, pool, parallelism, *own)
        if lane.is_halted or lane.excess > STORAGE_SLACK:
            reason = "is suspended" if lane.is_halted else "is far over its storage quota"
            limits = replace(limits, standstill=f"The organization {reason}.")
        place = lane.organization_id, lane.project_id, lane.dag_id, lane.run_id, lane.pool
        candidates[lane.run_id, lane.lane] = [
            Candidate(pk, priority, Seat(*place, slots, lane.task_id), limits) for pk, priority, slots in lane.heads
        ]
    return candidates


def _unfinished_pasts(gated: list[tuple[Any, TaskSpec]]) -> dict[int, str]:
    asked = [
        {
            "id": lane.id,
            "run": lane.run_id,
            "tasks": [task.task_id, *(task.downstream if task.wait_for_downstream else ())],
            "scheduled_only": version_get(lane.version_id).spec.catchup,
        }
        for lane, task in gated
    ]
    return dict(db.query(_UNFINISHED_PASTS, asked=json.dumps(asked))) if asked else {}


def _usage(lanes: list[Any]) -> Usage:
    return Usage(Seat(*row) for row in db.query(_RUNNING, organizations=list({lane.organization_id for lane in lanes})))


class Claims(NamedTuple):
    taken: Sequence[Claim] = ()
    is_contended: bool = False  # Another worker's claim was in the way, so it pays to try again.
    leaves_work: bool = True  # There may be ready tasks that only another worker can take.
    lanes: int = 0  # How many it had to read.


def claim(slots: int, queues: Queues, warm_runs: Collection[int]) -> Claims:
    """Start up to `slots` tasks. Those of `warm_runs` need only a fork, and so count as begun at once."""
    lanes = db.query(_LANES, depth=slots, first=0, last=2**62, lock=True, **settings.QUOTAS)
    served = [lane for lane in lanes if queues.has(lane.queue)]
    ours = [lane for lane in served if lane.locked]
    admitted = (
        admit(chain(*_candidates(ours).values()), _usage(ours), slots, settings.WORKER_SLOTS // 8) if ours else []
    )
    order = {candidate.pk: position for position, candidate in enumerate(admitted)}
    rows = db.query(_CLAIM, pks=list(order), warm=list(warm_runs), seconds=settings.LEASE_SECONDS) if order else []
    is_full = slots - len(rows) <= settings.WORKER_SLOTS // 8
    taken = [_claim(row) for row in sorted(rows, key=lambda row: order[row.id])]
    return Claims(taken, len(ours) < len(served), is_full or len(served) < len(lanes), len(lanes))


def _claim(row: Any) -> Claim:
    tallies.observe("queue_wait", row.waited or 0)
    run = SimpleNamespace(**row._asdict() | {"conf": json.loads(row.conf), "ended_at": None, "pk": row.run_pk})
    instance = SimpleNamespace(**row._asdict() | {"pk": row.id, "started_at": row.try_started_at})
    revisions = {"vault_revision": row.vault_revision, "environment_revision": row.environment_revision}
    return claim_of(instance, run, version_get(row.version_id), has_begun=row.has_begun, **revisions)


def mark_begun(claim: Claim, *, has_begun: bool) -> bool:
    """Returns whether the lease still holds."""
    return bool(db.query(_MARK_BEGUN, pk=claim.pk, lease=claim.lease, has_begun=has_begun))


def claim_of(instance: Any, run: Any, version: Version, **more: Any) -> Claim:
    names = ("task_id", "map_index", "try_number", "max_tries")
    job = {name: getattr(instance, name) for name in (*names, "reschedules", "started_at", "first_started_at")}
    job["id"] = instance.pk
    job["run"] = describe_run(run, version.spec.dag_id)
    if instance.deferral:
        job["deferral"] = deferrals.unseal(version.project, instance.deferral)
    return Claim(
        pk=instance.pk,
        lease=instance.lease,
        version=version,
        run_pk=run.pk,
        **{name: job[name] for name in names},
        log_size=instance.log_size,
        run_edits=run.edits,
        **more,
        logical_date=run.logical_date,
        job=job,
    )


def obstacles(run: DagRun) -> dict[str, Obstacle | None]:
    """For each lane in which the run has a ready task, what keeps the first of them from starting."""
    lanes = db.query(_LANES, depth=1, first=run.pk, last=run.pk, lock=False, **settings.QUOTAS)
    usage = _usage(lanes)
    return {lane: obstacle(first, usage) for (_, lane), (first,) in _candidates(lanes).items()}


def renew(claims: Collection[Claim]) -> dict[UUID, bool]:
    """Extend the leases. Returns those whose tasks should go on, each with whether it could be extended now.

    The others were cleared, marked or given up on.
    """
    rows = db.query(
        _RENEW, pks=[each.pk for each in claims], leases=[each.lease for each in claims], seconds=settings.LEASE_SECONDS
    )
    return {row.lease: row.renewed for row in rows if row.state == "running"}


def take_abandoned(ours: Collection[UUID]) -> list[Claim]:
    """The tries whose worker has stopped renewing them. Their sandboxes have killed them by now.

    Each gets a new lease, so that a worker that comes back cannot begin one that is about to start elsewhere.
    """
    rows = db.query(_TAKE_ABANDONED, ours=list(ours), seconds=settings.LEASE_SECONDS)
    return [Claim(row.id, row.lease, version_get(row.version_id), row.run_id, *row[4:]) for row in rows]


# A lane is the ready instances of one run in one pool and queue, or those of one gated task. The recursion hops from
# lane to lane in the index, so the cost follows the number of lanes and not of the tasks that wait in them. One worker
# at a time claims for an organization, since two would each count the same free slots.
_LANES = """
WITH RECURSIVE lane AS (
    (SELECT id, run_id, lane, pool, queue, task_id FROM runs_taskinstance
    WHERE state = 'scheduled' AND run_id >= %(first)s ORDER BY run_id, lane LIMIT 1)
    UNION ALL
    SELECT next.* FROM lane, LATERAL (
        SELECT id, run_id, lane, pool, queue, task_id FROM runs_taskinstance ti
        WHERE state = 'scheduled' AND (run_id, ti.lane) > (lane.run_id, lane.lane) ORDER BY run_id, ti.lane LIMIT 1
    ) next WHERE lane.run_id <= %(last)s
)
SELECT lane.*, place.*, lane.lane NOT LIKE '%%/' AS is_gated,
    CASE WHEN %(lock)s THEN pg_try_advisory_xact_lock(place.organization_id) END AS locked,
    (SELECT CASE WHEN include_deferred AND slots > 0 THEN greatest(0, slots - (
            SELECT coalesce(sum(pool_slots), 0) FROM runs_taskinstance
            WHERE state = 'deferred' AND project_id = place.project_id AND pool = lane.pool
        )) ELSE slots END
    FROM runs_pool WHERE project_id = place.project_id AND name = lane.pool) AS pool_size,
    (SELECT array_agg(ARRAY[id, priority, pool_slots]) FROM (
        SELECT id, priority, pool_slots FROM runs_taskinstance ti
        WHERE state = 'scheduled' AND run_id = lane.run_id AND ti.lane = lane.lane AND lease IS NULL
        ORDER BY priority DESC, id LIMIT least(%(depth)s, place.running_tasks, greatest(place.max_active_tasks, 1))
    ) head) AS heads
FROM lane, LATERAL (
    SELECT run.dag_id, run.project_id, run.version_id, project.organization_id, project.dialect, dag.max_active_tasks,
        project.is_halted, coalesce(org.running_tasks, %(running_tasks)s) AS running_tasks,
        org.stored_bytes - coalesce(org.storage_mb, %(storage_mb)s)::bigint * 1048576 AS excess
    FROM runs_dagrun run
    JOIN dags_dag dag ON dag.id = run.dag_id
    JOIN projects_project project ON project.id = run.project_id
    JOIN accounts_organization org ON org.id = project.organization_id
    WHERE run.id = lane.run_id AND run.state = 'running' AND NOT dag.is_paused LIMIT 1
) place
WHERE lane.run_id <= %(last)s
"""

# An earlier run that is still queued has no instances yet, but it will.
_UNFINISHED_PASTS = """
SELECT asked.id, earlier.run_id
FROM json_to_recordset(%(asked)s::json) AS asked (id bigint, run bigint, tasks text[], scheduled_only bool)
JOIN runs_dagrun run ON run.id = asked.run, LATERAL (
    SELECT id, run_id, state FROM runs_dagrun
    WHERE dag_id = run.dag_id AND logical_date < run.logical_date AND NOT (scheduled_only AND run_type = 'manual')
    ORDER BY logical_date DESC LIMIT 1
) earlier
WHERE earlier.state = 'queued' OR EXISTS (
    SELECT FROM runs_taskinstance WHERE run_id = earlier.id AND task_id = ANY(asked.tasks)
        AND coalesce(state, '') NOT IN ('success', 'skipped', 'removed')
)
"""

_RUNNING = """
SELECT place.organization_id, ti.project_id, place.dag_id, ti.run_id, ti.pool, ti.pool_slots, ti.task_id
FROM runs_taskinstance ti, LATERAL (
    SELECT run.dag_id, project.organization_id
    FROM runs_dagrun run JOIN projects_project project ON project.id = run.project_id WHERE run.id = ti.run_id LIMIT 1
) place
WHERE ti.lease IS NOT NULL AND place.organization_id = ANY(%(organizations)s::bigint[])
"""

_CLAIM = """
WITH claimed AS (
    UPDATE runs_taskinstance ti SET
        state = 'running',
        lease = gen_random_uuid(),
        lease_expires_at = clock_timestamp() + make_interval(secs => %(seconds)s),
        try_number = try_number + (NOT try_is_open)::int,
        log_size = CASE WHEN try_is_open THEN log_size ELSE 0 END,
        reschedules = CASE WHEN try_is_open THEN reschedules ELSE 0 END,
        started_at = CASE WHEN try_is_open AND started_at IS NOT NULL THEN started_at ELSE clock_timestamp() END,
        first_started_at = coalesce(first_started_at, clock_timestamp()),
        try_is_open = false,
        has_begun = run_id = ANY(%(warm)s::bigint[]),
        ended_at = NULL,
        error = ''
    WHERE id = ANY(ARRAY(
        SELECT id FROM runs_taskinstance
        WHERE id = ANY(%(pks)s::bigint[]) AND state || '' = 'scheduled' AND lease IS NULL FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING ti.*
), forgotten AS (
    DELETE FROM runs_xcom WHERE instance_id = ANY(ARRAY(
        SELECT id FROM claimed WHERE (try_number > 1 OR reschedules > 0) AND deferral IS NULL
    ))
)
SELECT ti.id, ti.lease, ti.task_id, ti.map_index, ti.try_number, ti.max_tries, ti.reschedules, ti.log_size,
    ti.started_at AS try_started_at, ti.first_started_at, ti.deferral, ti.has_begun,
    date_part('epoch', clock_timestamp() - ti.scheduled_at) AS waited, place.*
FROM claimed ti, LATERAL (
    SELECT run.id AS run_pk, run.version_id, run.edits, run.run_id, run.run_type, run.state, run.conf, run.logical_date,
        run.data_interval_start, run.data_interval_end, run.run_after, run.queued_at, run.started_at,
        run.partition_key, run.partition_date,
        project.vault_revision, project.environment_revision
    FROM runs_dagrun run JOIN projects_project project ON project.id = run.project_id WHERE run.id = ti.run_id LIMIT 1
) place
"""

_MARK_BEGUN = """
UPDATE runs_taskinstance SET has_begun = %(has_begun)s WHERE id = %(pk)s AND lease = %(lease)s RETURNING id
"""

# A row that is locked is being ended or edited, and waiting for it could deadlock.
_RENEW = """
WITH renewed AS (
    UPDATE runs_taskinstance SET lease_expires_at = clock_timestamp() + make_interval(secs => %(seconds)s)
    WHERE id = ANY(ARRAY(
        SELECT id FROM runs_taskinstance WHERE id = ANY(%(pks)s::bigint[]) AND lease = ANY(%(leases)s::uuid[])
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING id
)
SELECT lease, state, id IN (SELECT id FROM renewed) AS renewed FROM runs_taskinstance
WHERE id = ANY(%(pks)s::bigint[]) AND lease = ANY(%(leases)s::uuid[])
    AND NOT (SELECT is_halted FROM projects_project WHERE id = project_id)
"""

_TAKE_ABANDONED = """
UPDATE runs_taskinstance ti SET lease = gen_random_uuid(), lease_expires_at = now() + make_interval(secs => %(seconds)s)
WHERE id = ANY(ARRAY(
    SELECT id FROM runs_taskinstance WHERE lease IS NOT NULL AND lease_expires_at < now()
        AND lease <> ALL(%(ours)s::uuid[]) LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED
))
RETURNING id, lease, (SELECT version_id FROM runs_dagrun WHERE id = ti.run_id), run_id, task_id, map_index, try_number,
    max_tries, log_size, has_begun
"""
