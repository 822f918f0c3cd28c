from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

import redis
from django.db import connection

from dagyard import db
from dagyard.storage import StorageError

log = logging.getLogger(__name__)

OUTAGES = (*db.PASSING_ERRORS, StorageError, redis.RedisError)
_LONGEST_PAUSE = 3600  # A lock cannot wait until the year 2999.


class Loop:
    """A thread that does one step each time it is woken. The step may return the seconds until it wants another."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._step, self.is_failing = step, False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def _run(self) -> None:
        while True:
            self._woken.clear()
            try:
                pause, self.is_failing = self._step(), False
            except Exception as error:
                if not isinstance(error, OUTAGES):
                    log.exception("The worker's %s failed, and will try again.", self._thread.name)
                elif not self.is_failing:
                    log.warning("The worker's %s waits: %s", self._thread.name, db.first_line(error))
                self.is_failing = True
                connection.close()
                time.sleep(1)
                pause = 0
            self._woken.wait(pause and min(pause, _LONGEST_PAUSE))
