"""What another Airflow has of a project's DAGs, as a sandbox reports it."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dagyard_core import limits
from dagyard_core.spec import check_aware, check_id


@dataclass(frozen=True)
class OldTask:
    task_id: str
    map_index: int
    state: str | None
    try_number: int
    operator: str
    start_date: datetime | None
    end_date: datetime | None

    def __post_init__(self) -> None:
        check_id("task_id", self.task_id)
        check_aware(self.start_date, self.end_date)
        if (
            not (-1 <= self.map_index < limits.INTEGER and abs(self.try_number) < limits.INTEGER)
            or "\0" in self.operator
        ):
            raise ValueError(f"The task {self.task_id} is malformed.")


@dataclass(frozen=True)
class OldRun:
    run_id: str
    run_type: str
    state: Literal["success", "failed"]
    run_after: datetime
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    conf: dict[str, Any]
    note: str | None
    tasks: list[OldTask]

    def __post_init__(self) -> None:
        check_aware(*(each for each in vars(self).values() if isinstance(each, datetime)))
        if (
            not 0 < len(self.run_id) <= limits.ID_LENGTH
            or len(self.run_type) > 30
            or "\0" in f"{self.run_id}{self.run_type}{self.note}"
        ):
            raise ValueError(f"The run {self.run_id[:50]!r} is malformed.")


@dataclass(frozen=True)
class OldDag:
    is_paused: bool = True
    runs: list[OldRun] = field(default_factory=list)  # The newest first.
    last_scheduled: str | None = None  # The id of the run after which its schedule goes on.
    problem: str = ""
    may_be_paused: bool = True  # With a problem: whether a pause of ours may still hold there.


@dataclass(frozen=True)
class History:
    dags: dict[str, OldDag] = field(default_factory=dict)
    failure: str = ""
