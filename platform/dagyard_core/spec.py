"""A DAG as data: what parsing in the sandbox reports, and all that the scheduler and the pages know of it.

The sandbox builds these classes and the host rebuilds them from its JSON, so each check here gives the author a
clear error and also protects the host from a forged report.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from dagyard_core import limits
from dagyard_core.trigger_rules import TriggerRule

DEFAULT_POOL, DEFAULT_POOL_SLOTS = "default_pool", 128
_ID = re.compile(r"[\w.-]+")


def check_id(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"The {what} must be text, not {type(value).__name__}.")
    if len(value) > limits.ID_LENGTH:
        raise ValueError(f"The {what} {value[:40]!r}… is longer than {limits.ID_LENGTH} characters.")
    if not _ID.fullmatch(value):
        raise ValueError(f"The {what} {value!r} may hold only letters, digits, dashes, dots and underscores.")


def _check_numbers(owner: str, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not abs(number) <= limits.INTEGER:
            raise ValueError(f"{name} of {owner} is {number}; the limit is {limits.INTEGER}.")


def check_aware(*moments: datetime | None) -> None:
    if any(moment and not moment.tzinfo for moment in moments):
        raise ValueError("A date has no time zone.")


@dataclass(frozen=True)
class Expansion:
    """How many instances a mapped task has: a count, the length of a task's result, or a sum of such parts."""

    kind: Literal["count", "result", "product", "concat", "zip", "zip_longest"]
    count: int = 0
    task_id: str = ""
    parts: tuple[Expansion, ...] = ()

    def sources(self) -> Iterator[str]:
        if self.kind == "result":
            yield self.task_id
        for part in self.parts:
            yield from part.sources()


@dataclass(frozen=True)
class TaskSpec:
    task_id: str
    operator: str = "EmptyOperator"
    downstream: tuple[str, ...] = ()
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    display_name: str | None = None
    instant: bool = False  # It has no code to run, so it succeeds without a process.
    start_date: datetime | None = None
    end_date: datetime | None = None
    retries: int = 0
    retry_delay: float = 300
    retry_backoff: float = 1
    max_retry_delay: float | None = None
    timeout: float | None = None
    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    queue: str = "default"
    priority_weight: int = 1
    weight_rule: Literal["downstream", "upstream", "absolute"] = "downstream"
    expansion: Expansion | None = None
    groups: tuple[str, ...] = ()  # The task groups around it, outermost first.
    mapped_group: str | None = None
    role: Literal["work", "setup", "teardown"] = "work"
    counts_for_run: bool = True  # False for a teardown whose failure leaves the run a success.
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    max_active_in_dag: int | None = None
    max_active_in_run: int | None = None
    calls_back: bool = False  # It has a callback for a failure or a retry.
    sla: float | None = None
    memory_mb: int = 0
    doc: str | None = None
    labels: tuple[tuple[str, str], ...] = ()  # Of its edges, by the task downstream.
    outlets: tuple[str, ...] = ()  # The keys of the assets and aliases that it updates.
    emails: tuple[str, ...] = ()
    mails_on: tuple[Literal["success", "failed", "up_for_retry"], ...] = ()

    def __post_init__(self) -> None:
        check_id("task_id", self.task_id)
        check_aware(self.start_date, self.end_date)
        _check_numbers(
            f"task {self.task_id!r}",
            retries=self.retries,
            retry_delay=self.retry_delay,
            retry_exponential_backoff=self.retry_backoff,
            max_retry_delay=self.max_retry_delay,
            execution_timeout=self.timeout,
            sla=self.sla,
            memory=self.memory_mb,
            pool_slots=self.pool_slots,
            priority_weight=self.priority_weight,
        )
        if self.pool_slots < 1:
            raise ValueError(f"pool_slots of task {self.task_id!r} must be at least 1.")
        if len(self.pool) > limits.ID_LENGTH:
            raise ValueError(f"The pool of task {self.task_id!r} has a name of over {limits.ID_LENGTH} characters.")

    @property
    def is_gated(self) -> bool:
        """Whether it can be held back for reasons of its own, while others in its pool start."""
        return self.depends_on_past or self.max_active_in_dag is not None or self.max_active_in_run is not None


@dataclass(frozen=True)
class AssetCondition:
    """Which assets must have been updated. A key is `name:…`, `uri:…` or `alias:…`."""

    kind: Literal["key", "all", "any"]
    key: str = ""
    parts: tuple[AssetCondition, ...] = ()

    def __post_init__(self) -> None:
        check_asset_name(self.key.partition(":")[2] or "-")

    def all_keys(self) -> set[str]:
        return {self.key} if self.kind == "key" else {key for part in self.parts for key in part.all_keys()}

    def is_met(self, updated: Set[str]) -> bool:
        if self.kind == "key":
            return self.key in updated
        return (all if self.kind == "all" else any)(part.is_met(updated) for part in self.parts)


def check_asset_name(name: str) -> None:
    if not name.strip() or len(name.encode()) > limits.ASSET_NAME_BYTES or "\0" in name:
        raise ValueError(f"An asset's name or URI must have 1 to {limits.ASSET_NAME_BYTES} bytes: {name[:60]!r}")


@dataclass(frozen=True)
class ParamSpec:
    default: Any = None
    is_required: bool = False
    description: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Span:
    """A timedelta, or the fields of a relativedelta."""

    seconds: float = 0
    calendar: dict[str, Any] | None = None


@dataclass(frozen=True)
class ScheduleSpec:
    """A built-in timetable, or `custom` for one that only the sandbox can evaluate."""

    kind: Literal["never", "once", "continuous", "interval", "trigger", "events", "custom"] = "never"
    summary: str = ""
    crons: tuple[str, ...] = ()
    delta: Span | None = None
    timezone: str | int = "UTC"  # A name, or seconds east of UTC.
    interval: Span = Span()
    run_immediately: bool | float = True
    events: tuple[datetime, ...] = ()
    restrict_to_events: bool = False
    key_format: str = ""  # If its runs are of partitions: how a date becomes a key.
    run_offset: int = 0  # In ticks, from a run to its partition.

    def __post_init__(self) -> None:
        check_aware(*self.events)
        if abs(self.run_offset) > 1000 or len(self.key_format) > 100 or (self.key_format and len(self.crons) != 1):
            raise ValueError("A run_offset may be up to 1,000, and a key_format up to 100 characters long.")


@dataclass(frozen=True)
class Watcher:
    """A trigger, each of whose events updates an asset."""

    name: str
    uri: str
    trigger: tuple[str, str]  # A class and its arguments.


@dataclass(frozen=True)
class DeadlineSpec:
    """A run must have succeeded `seconds` after its reference."""

    reference: Literal["logical_date", "queued_at", "fixed", "average_runtime"]
    seconds: float
    moment: datetime | None = None
    most_runs: int = 10  # To take the average of.
    fewest_runs: int = 10

    def __post_init__(self) -> None:
        check_aware(self.moment)
        _check_numbers("a deadline", interval=self.seconds)
        if not 1 <= self.fewest_runs <= self.most_runs <= 1000:
            raise ValueError("A deadline's min_runs and max_runs must be from 1 to 1,000, and in that order.")


@dataclass(frozen=True)
class DagSpec:
    dag_id: str
    tasks: tuple[TaskSpec, ...] = ()
    schedule: ScheduleSpec = ScheduleSpec()
    earliest: datetime | None = None
    latest: datetime | None = None
    catchup: bool = False
    reads_clock: bool = False  # Its dates may differ at the next import, as those from days_ago() do.
    max_active_runs: int = 16
    max_active_tasks: int = 16
    parallelism: int = 0  # The tasks that its whole project may run at once, or 0 for no limit of its own.
    paused_at_first: bool = True
    display_name: str | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    params: dict[str, ParamSpec] = field(default_factory=dict)
    timeout: float | None = None
    fail_fast: bool = False
    pause_after_failures: int = 0
    calls_back_on: tuple[Literal["success", "failed", "sla_miss"], ...] = ()
    deadlines: tuple[DeadlineSpec, ...] = ()
    assets: AssetCondition | None = None
    # Whether events start runs, let scheduled ones start, or start a run for each partition.
    assets_role: Literal["trigger", "gate", "partitions"] = "trigger"
    watchers: tuple[Watcher, ...] = ()
    named_assets: tuple[tuple[str, str], ...] = ()  # The name and URI of each that it waits for, reads or updates.
    outlets: tuple[str, ...] = ()  # The keys of the assets and aliases that its tasks update.
    doc: str | None = None
    renders_natively: bool = False
    batches_events: bool = True  # One run takes every waiting asset event, instead of one each.
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_id("dag_id", self.dag_id)
        check_aware(self.earliest, self.latest)
        owner = f"DAG {self.dag_id!r}"
        _check_numbers(owner, max_active_runs=self.max_active_runs, max_active_tasks=self.max_active_tasks)
        _check_numbers(owner, dagrun_timeout=self.timeout, max_consecutive_failed_dag_runs=self.pause_after_failures)
        for name in (name for pair in self.named_assets for name in pair):
            check_asset_name(name)
        if len(self.deadlines) > 100:
            raise ValueError(f"{owner} has over 100 deadlines.")
        if len(self.tasks) > limits.TASKS_IN_A_DAG:
            raise ValueError(f"{owner} has {len(self.tasks):,} tasks; the limit is {limits.TASKS_IN_A_DAG:,}.")

    def shape(self) -> str:
        return shape((task.task_id, task.downstream, task.trigger_rule, task.expansion) for task in self.tasks)


def shape(tasks: Iterable[tuple[str, Iterable[str], TriggerRule, Expansion | None]]) -> str:
    """A digest of a graph alone, which stays the same when only dates move."""
    rows = sorted(f"{task_id}{sorted(children)}{rule}{expansion}" for task_id, children, rule, expansion in tasks)
    return hashlib.sha256("".join(rows).encode()).hexdigest()
