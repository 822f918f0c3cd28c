"""The states of tasks and runs, under the names that Airflow's users know."""

from __future__ import annotations

from enum import Enum


class Text(str, Enum):
    """An enum that prints as its value, as StrEnum does from Python 3.11."""

    def __str__(self) -> str:
        return str(self.value)


class TaskState(Text):
    """A task instance that still waits for its upstream tasks has no state: `None`."""

    SCHEDULED = "scheduled"
    QUEUED = "queued"  # Never stored, since a claim starts the task. DAG code and API filters name it.
    RUNNING = "running"
    RESTARTING = "restarting"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"
    SUCCESS = "success"
    FAILED = "failed"
    UPSTREAM_FAILED = "upstream_failed"
    SKIPPED = "skipped"
    REMOVED = "removed"


class RunState(Text):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


class RunType(Text):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    OPERATOR_TRIGGERED = "operator_triggered"
    DATASET_TRIGGERED = "dataset_triggered"
    ASSET_TRIGGERED = "asset_triggered"
    BACKFILL_JOB = "backfill"


FAILURES = frozenset({TaskState.FAILED, TaskState.UPSTREAM_FAILED})
FINISHED = FAILURES | {TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED}
