"""The worker's main loop. One transaction records every try that has ended and claims what can start next."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction

from apps.runs import claims
from apps.runs.logs import Piece
from apps.runs.outcomes import Recorder, Result
from apps.worker.attempt import Attempt
from apps.worker.loop import Loop
from apps.worker.meter import Meter
from apps.worker.sandboxes import Sandboxes
from dagyard import db, tallies
from dagyard.celery import wake_all
from dagyard_core.admission import Queues
from dagyard_core.wire import Outcome

log = logging.getLogger(__name__)

_MANY_LANES = 50


def _deadline() -> float:
    """Taken before a lease is written, and short of it: a task is dead before anyone may start it again."""
    return float(time.monotonic() + settings.LEASE_SECONDS * 0.8)


class Dispatcher:
    def __init__(self, sandboxes: Sandboxes, meter: Meter, queues: Queues) -> None:
        self.loop = Loop("dispatcher", self._step)
        self._sandboxes, self._meter, self.queues = sandboxes, meter, queues
        self._recorder = Recorder()
        self._results: deque[Result] = deque()
        self._attempts: dict[UUID, Attempt] = {}  # Until their results are committed, so that they are renewed.
        self._has_news = self.is_draining = self.has_peers = False

    def __len__(self) -> int:
        return len(self._attempts)

    def wake(self) -> None:
        """For a change that this worker made, and so no other has heard of."""
        self._has_news = True
        self.loop.wake()

    def leases(self) -> list[UUID]:
        return list(self._attempts)

    def submit(self, result: Result) -> None:
        self._results.append(result)
        self.wake()

    def renew(self) -> None:
        if attempts := list(self._attempts.values()):
            deadline = _deadline()
            wanted = claims.renew([attempt.claim for attempt in attempts])
            for attempt in attempts:
                if attempt.claim.lease not in wanted:
                    attempt.stop("it was cleared or marked, its project was suspended or deleted, or its lease ran out")
                elif wanted[attempt.claim.lease]:
                    attempt.renew(deadline)

    def stop_tasks(self, seconds: float) -> None:
        limit = time.monotonic() + seconds
        while self._attempts and time.monotonic() < limit:
            for attempt in list(self._attempts.values()):
                attempt.stop("its worker is shutting down")
            time.sleep(0.02)

    def _step(self) -> float | None:
        began, has_news, self._has_news = time.monotonic(), self._has_news, False
        results = [self._results.popleft() for _ in range(len(self._results))]
        try:
            claimed = self._commit(results, claiming=not self.is_draining)
        except Exception as error:
            if results and not isinstance(error, db.PASSING_ERRORS):
                log.exception("Results could not be recorded together, so each is tried by itself.")
                self._commit_singly(results)
                return 0
            raise
        finally:
            self._results.extend(results)
        if has_news and claimed.leaves_work and self.has_peers:
            wake_all("dispatch")
        self._has_news |= has_news and claimed.is_contended
        if claimed.lanes > _MANY_LANES:  # Each claim reads them all, so while enough runs, let results gather.
            time.sleep(min(4 * (time.monotonic() - began), len(self._attempts) / 1000))
        return 0.02 if claimed.is_contended else None

    def _commit_singly(self, results: list[Result]) -> None:
        """So that one result which cannot be stored holds up no other."""
        while results:
            claim = results[-1].claim
            failure = Result(claim, Outcome("failed", "Its result could not be recorded.", final=True), Piece(0))
            for result in (results[-1], failure):
                try:
                    self._commit([result], claiming=False)
                    break
                except db.PASSING_ERRORS:
                    raise
                except Exception:
                    log.exception("The result of task instance %s could not be recorded.", claim.pk)
            results.pop()
            self._attempts.pop(claim.lease, None)  # If both failed, its lease now runs out.

    def _commit(self, results: list[Result], *, claiming: bool) -> claims.Claims:
        """Empties `results` once they are committed."""
        if connection.connection is None:
            db.prefer_indexes()
        running = len(self._attempts) - sum(result.claim.lease in self._attempts for result in results)
        slots, deadline = settings.WORKER_SLOTS - running, _deadline()
        try:
            with transaction.atomic():
                ended = self._recorder.record(results) if results else []
                claimed = claims.Claims()
                if claiming and slots > 0:
                    claimed = claims.claim(slots, self.queues, self._sandboxes.warm_runs())
        except BaseException:
            self._recorder.forget()
            raise
        while results:
            claim, outcome, *_ = results.pop()
            self._attempts.pop(claim.lease, None)
            tallies.count("tries", outcome.state)
            if log.isEnabledFor(logging.INFO):
                log.info("A try ended.", extra=claim.names | {"state": outcome.state})
        for claim in claimed.taken:
            attempt = self._attempts[claim.lease] = Attempt(claim, self._sandboxes, deadline)
            try:
                threading.Thread(target=self._run, args=[attempt], name=f"task {claim.pk}", daemon=True).start()
            except RuntimeError:  # No thread is to be had. The task has not begun, so this costs it no try.
                self.submit(Result(claim, Outcome("up_for_reschedule", wait_seconds=1), Piece(0)))
        self._sandboxes.forget_runs(ended)
        return claimed

    def _run(self, attempt: Attempt) -> None:
        began = time.monotonic()
        try:
            result = attempt.run()
        except Exception:
            log.exception("The worker lost hold of a task.")
            result = Result(attempt.claim, Outcome("failed", "The worker lost hold of the task."), Piece(0), died=True)
        self._meter.seconds.append((attempt.project.pk, time.monotonic() - began))
        self.submit(result)
