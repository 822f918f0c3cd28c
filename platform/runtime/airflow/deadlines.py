"""Deadline alerts."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any


@dataclass
class SyncCallback:
    callback_callable: Any
    kwargs: dict[str, Any] | None = None
    executor: str | None = None


class AsyncCallback(SyncCallback):
    pass


class DeadlineReference:
    DAGRUN_LOGICAL_DATE = "logical_date"
    DAGRUN_QUEUED_AT = "queued_at"

    @staticmethod
    def FIXED_DATETIME(moment: datetime) -> datetime:  # noqa: N802
        return moment

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 10, min_runs: int | None = None) -> tuple[int, int]:  # noqa: N802
        return max_runs, min_runs or max_runs


@dataclass
class DeadlineAlert:
    reference: Any
    interval: timedelta
    callback: SyncCallback
    name: str | None = None
