"""What follows a failed try."""

from __future__ import annotations

import math
import zlib

from dagyard_core.spec import TaskSpec
from dagyard_core.states import TaskState

LONGEST_BACKOFF = 24 * 60 * 60


def state_after_failure(*, try_number: int, max_tries: int) -> TaskState:
    """`max_tries` is Airflow's figure: the number of the last try that may be followed by another."""
    return TaskState.UP_FOR_RETRY if try_number <= max_tries else TaskState.FAILED


def backoff(base: float, factor: float, attempt: int, *, seed: str) -> float:
    """Between one and two times `base * factor ** (attempt - 1)`, so that tasks that failed together part."""
    growth = math.exp(min((attempt - 1) * math.log(factor), 30))
    least = max(1, math.ceil(round(base * growth, 6)))
    return min(least + zlib.crc32(f"{seed}/{attempt}".encode()) % least, LONGEST_BACKOFF)


def retry_delay(task: TaskSpec, try_number: int, *, seed: str) -> float:
    if task.retry_backoff <= 0 or task.retry_backoff == 1:
        return task.retry_delay
    delay = backoff(task.retry_delay, task.retry_backoff, try_number, seed=seed)
    return min(delay, task.max_retry_delay or delay)
