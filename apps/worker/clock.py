"""Does whatever is due. It is safe to do at any time, on any number of workers at once."""

from __future__ import annotations

import logging
import time
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django_scopes import scope

from apps.dags.models import Dag
from apps.runs import claims
from apps.runs.endings import time_out_one
from apps.runs.logs import Piece
from apps.runs.outcomes import Result
from apps.runs.scheduling import dag_schedule
from apps.worker.dispatcher import Dispatcher
from apps.worker.jobs import JobRunner
from apps.worker.loop import Loop
from dagyard import db, tallies
from dagyard_core.wire import Outcome

log = logging.getLogger(__name__)

_DAGS_IN_A_TICK = 100
_LOST = "The task's worker stopped answering, so its sandbox killed it."
_LOST_EARLY = "The task's worker stopped answering before the task began. It will start again, at the cost of no try."


class Clock:
    def __init__(self, dispatcher: Dispatcher, jobs: JobRunner) -> None:
        self.loop = Loop("clock", self._tick)
        self._dispatcher, self._jobs = dispatcher, jobs
        self._patient_until = 0.0
        self._round: list[int] = []  # Due DAGs whose turn is still to come.

    def _end_lost_tries(self) -> None:
        for claim in claims.take_abandoned(self._dispatcher.leases()):
            log.warning("A task's lease ran out.", extra=claim.names)
            words = _LOST if claim.has_begun else _LOST_EARLY
            outcome = Outcome("failed", words) if claim.has_begun else Outcome("up_for_reschedule")
            note = f"\n*** {words}\n"
            self._dispatcher.submit(
                Result(claim, outcome, Piece(claim.log_size + len(note), note), died=claim.has_begun)
            )

    def _tick(self) -> float | None:
        """Returns the seconds until something else is due."""
        due = db.query(_DUE)[0]
        if self.loop.is_failing:  # The outage may have kept other workers from renewing, and from recording results.
            self._patient_until = time.monotonic() + settings.LEASE_SECONDS / 2
        is_patient = time.monotonic() < self._patient_until
        if _passed(due.tasks) and db.query(_READY):
            self._dispatcher.wake()
        if _passed(due.leases) and not is_patient:
            self._end_lost_tries()
        while _passed(due.runs) and time_out_one():
            pass
        if _passed(due.jobs):
            self._jobs.start_due(expire=not is_patient)
        worked = False
        if _passed(due.dags):
            self._round = self._round or [row.id for row in db.query(_DUE_DAGS, most=_DAGS_IN_A_TICK)]
            batch, self._round = self._round[:_DAGS_IN_A_TICK], self._round[_DAGS_IN_A_TICK:]
            worked = sum(map(_schedule, batch)) > 0 or bool(self._round)
        if worked:
            return 0
        if any(map(_passed, due)):
            due = db.query(_DUE)[0]
        # What is still overdue is in someone else's hands, or waits for room.
        return min((seconds if seconds > 0 else 0.1 for seconds in due if seconds is not None), default=None)


def _passed(seconds: float | None) -> bool:
    return seconds is not None and seconds <= 0


def _schedule(pk: int) -> bool:
    with transaction.atomic():
        if not (dag := db.first(Dag, _DAG, pk=pk)):
            return False
        with scope(project=dag.project_id):
            if vars(dag)["is_halted"]:
                return bool(Dag.objects.filter(pk=dag.pk).update(check_at=None))
            if dag.check_at and dag.check_at == dag.next_run_after:
                tallies.observe("schedule_lateness", (timezone.now() - dag.check_at).total_seconds())
            try:
                with transaction.atomic():
                    dag_schedule(dag)
            except db.PASSING_ERRORS:
                raise
            except Exception:  # One DAG must not hold up everyone's.
                log.exception("The DAG %s of project %s could not be scheduled.", dag.dag_id, dag.project_id)
                Dag.objects.filter(pk=dag.pk).update(check_at=timezone.now() + timedelta(minutes=1))
    return True


_DUE = """
SELECT
    date_part('epoch', (SELECT min(check_at) FROM dags_dag) - now()) AS dags,
    date_part('epoch', (SELECT min(timeout_at) FROM runs_dagrun) - now()) AS runs,
    date_part('epoch', (SELECT min(due_at) FROM runs_taskinstance) - now()) AS tasks,
    date_part('epoch', (SELECT min(lease_expires_at) FROM runs_taskinstance WHERE lease IS NOT NULL) - now()) AS leases,
    date_part('epoch', least(
        (SELECT min(due_at) FROM jobs_job WHERE lease IS NULL),
        (SELECT min(lease_expires_at) FROM jobs_job WHERE lease IS NOT NULL)
    ) - now()) AS jobs
"""

_READY = """
UPDATE runs_taskinstance SET state = 'scheduled', scheduled_at = now(), due_at = NULL
WHERE id = ANY(ARRAY(SELECT id FROM runs_taskinstance WHERE due_at <= now() LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED))
RETURNING id
"""

# Projects take turns, so that one with thousands due holds up no other. A round has at least one DAG of each.
_DUE_DAGS = """
SELECT id FROM (
    SELECT id, turn, row_number() OVER (ORDER BY turn, check_at) AS place FROM (
        SELECT id, check_at, row_number() OVER (PARTITION BY project_id ORDER BY check_at) AS turn
        FROM dags_dag WHERE check_at <= now()
    ) due
) line WHERE turn = 1 OR place <= %(most)s ORDER BY place
"""

_DAG = """
SELECT *, (SELECT is_halted FROM projects_project WHERE id = project_id) FROM dags_dag
WHERE id = %(pk)s AND check_at <= now() FOR NO KEY UPDATE SKIP LOCKED
"""
