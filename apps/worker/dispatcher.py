"""The worker's main loop. One transaction records every try that has ended and claims what can start next."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from uuid import UUID

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection, transaction

from apps.runs import claims
from apps.runs.logs import Piece
from apps.runs.outcomes import Recorder, Result
from apps.worker.attempt import Attempt
from apps.worker.loop import Loop
from apps.worker.sandboxes import Sandboxes
from dagyard import db
from dagyard_core.wire import Outcome

log = logging.getLogger(__name__)


def _deadline() -> float:
    """Taken before a lease is written, and short of it: a task is dead before anyone may start it again."""
    return float(time.monotonic() + settings.LEASE_SECONDS * 0.8)


class Dispatcher:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self.loop = Loop("dispatcher", self._step)
        self._sandboxes = sandboxes
        self._recorder = Recorder()
        self._results: deque[Result] = deque()
        self._attempts: dict[UUID, Attempt] = {}  # Until their results are committed, so that they are renewed.
        self._draining = False

    def submit(self, result: Result) -> None:
        self._results.append(result)
        self.loop.wake()

    def renew(self) -> None:
        if attempts := list(self._attempts.values()):
            deadline = _deadline()
            wanted = claims.renew([attempt.claim for attempt in attempts])
            for attempt in attempts:
                if attempt.claim.lease not in wanted:
                    attempt.stop("it was cleared or marked, or its lease ran out")
                elif wanted[attempt.claim.lease]:
                    attempt.renew(deadline)

    def drain(self, seconds: float) -> None:
        self._draining = True
        limit = time.monotonic() + seconds
        while self._attempts and time.monotonic() < limit:
            for attempt in list(self._attempts.values()):
                attempt.stop("its worker is shutting down")
            time.sleep(0.02)

    def _step(self) -> float | None:
        results = [self._results.popleft() for _ in range(len(self._results))]
        try:
            return self._commit(results)
        except (OperationalError, InterfaceError):
            self._results.extend(results)
            raise
        except Exception:
            if not results:
                raise
            log.exception("Results could not be recorded together, so each is tried by itself.")
        for result in results:
            try:
                self._commit([result])
            except Exception as error:
                failure = Outcome("failed", f"Its result could not be recorded ({type(error).__name__}).", final=True)
                # If this fails too, the lease is no longer renewed, and its expiry brings the try back here.
                self._attempts.pop(result.claim.lease, None)
                self._commit([Result(result.claim, failure, Piece(0))])
        return 0

    def _commit(self, results: list[Result]) -> float | None:
        if connection.connection is None:
            db.prefer_indexes()
        running = len(self._attempts) - sum(result.claim.lease in self._attempts for result in results)
        slots = 0 if self._draining else settings.WORKER_SLOTS - running
        deadline = _deadline()
        try:
            with transaction.atomic():
                ended = self._recorder.record(results) if results else []
                claimed, contended = claims.claim(slots) if slots > 0 else ([], False)
        except BaseException:
            self._recorder.forget()
            raise
        for claim in claimed:
            attempt = self._attempts[claim.lease] = Attempt(claim, self._sandboxes, deadline)
            threading.Thread(target=self._run, args=[attempt], name=f"task {claim.pk}", daemon=True).start()
        for result in results:
            self._attempts.pop(result.claim.lease, None)
        self._sandboxes.forget_runs(ended)
        return 0.02 if contended else None

    def _run(self, attempt: Attempt) -> None:
        try:
            result = attempt.run()
        except Exception:
            log.exception("The worker lost hold of a task.")
            result = Result(attempt.claim, Outcome("failed", "The worker lost hold of the task."), Piece(0))
        self.submit(result)
