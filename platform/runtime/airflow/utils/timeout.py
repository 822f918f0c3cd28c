from __future__ import annotations

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.exceptions import AirflowTaskTimeout


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """Inside a task's own execution_timeout, which goes on counting."""

    def expire(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    handler, began = signal.signal(signal.SIGALRM, expire), time.monotonic()
    outer, _ = signal.getitimer(signal.ITIMER_REAL)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, outer and max(1e-3, outer - (time.monotonic() - began)))
        signal.signal(signal.SIGALRM, handler)
