"""What the host and the sandbox say to each other.

A process in the sandbox has three links to the host:

- its *channel*, which carries one JSON object a line. The host sends an order; the process may then ask any number
  of questions, each answered in turn, and ends with `{"op": "done", "body": ...}`. RENDERED alone gets no answer;
- its *output*, a pipe that is its stdout and stderr;
- its *lifeline*, held by the fork server that started it. The host sends the time by which the process must be dead,
  again at each renewal of its lease; the fork server sends back the process's id, and then its exit status.
"""

from __future__ import annotations

import dataclasses
import json
import math
import struct
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dagyard_core import limits
from dagyard_core.spec import DagSpec, ParamSpec, check_asset_name, check_aware
from dagyard_core.timetables import Interval, Slot

RENDERED = "rendered"
MARKS_KEY = "_marks"  # The XCom in which an ExternalTaskMarker names a DAG, a task and a logical date.

DEADLINE = struct.Struct("d")  # On the monotonic clock, which a sandbox shares with its host.
STATUS = struct.Struct("i")
PID = struct.Struct("q")
TERMINATE = 0.0  # As a deadline: SIGTERM now, and SIGKILL after the grace.
NEVER = math.inf
DISOWN = -1.0  # As a deadline: the process outlives its lifeline.
FINISHED = -2.0  # As a deadline: it ended well, so programs that it started in the background may go on.
GRACE_SECONDS = 5
LONGEST_WAIT = 10**11  # Seconds. It keeps a due time within the calendar.


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        defaults = type(value).__dict__  # Leaving them out keeps a large DAG's report small.
        return {name: each for name, each in vars(value).items() if defaults.get(name, ...) is not each}
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=_plain, separators=(",", ":"), allow_nan=False).encode() + b"\n"


@dataclass(frozen=True)
class Problem:
    """Why a file did not load."""

    message: str
    line: int | None = None
    trace: str = ""

    def __post_init__(self) -> None:
        if not 0 <= (self.line or 0) <= limits.INTEGER:
            raise ValueError("No such line.")


@dataclass(frozen=True)
class Discovered:
    files: list[str]
    written: list[str]  # Of the paths that were asked about, those that a task has changed.


@dataclass(frozen=True)
class ContainerSetup:
    """What a project's Dockerfile, compose file and their like ask for. Each value goes with the file that says so."""

    dialect: tuple[Literal[2, 3], str] | None = None
    python: tuple[str, str] | None = None
    packages: dict[str, str] = dataclasses.field(default_factory=dict)
    programs: dict[str, str] = dataclasses.field(default_factory=dict)
    environment: dict[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    services: list[str] = dataclasses.field(default_factory=list)  # Those of a compose file that are not Airflow's.
    not_applied: list[str] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Resolved:
    python: str = ""
    lock: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Commit:
    sha: str
    author: str
    subject: str


@dataclass(frozen=True)
class Fetched:
    commit: Commit | None = None
    tree: str = ""  # Git's name for the files. They are packed unless the host said that it has these.
    warnings: tuple[str, ...] = ()
    known_hosts: str = ""
    failure: str = ""
    branch_is_missing: bool = False


@dataclass(frozen=True)
class Footprint:
    """What of its project a file's import depended on."""

    paths: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()  # The last part of each name that was looked for, found or not.


@dataclass(frozen=True)
class Parsed:
    dags: tuple[DagSpec, ...] = ()
    problem: Problem | None = None
    volatile: bool = False  # It read the network or the disk, so it may give something else next time.
    lines: dict[str, int | None] = dataclasses.field(default_factory=dict)  # Where each DAG is made.
    libraries: tuple[str, ...] = ()  # The modules that it would pay to have imported already.
    footprint: Footprint | None = None


@dataclass(frozen=True)
class Loaded:
    """A file is imported, and its process waits for an order to run a task or to become a fork server."""

    problem: Problem | None = None
    reusable: bool = False
    changed: DagSpec | None = None  # The DAG, if its graph is not the one that the host has.
    libraries: tuple[str, ...] = ()


@dataclass(frozen=True)
class Planned:
    """What a timetable that only the sandbox can evaluate said."""

    due: list[Slot] = dataclasses.field(default_factory=list)
    upcoming: Slot | None = None
    manual: list[Interval] = dataclasses.field(default_factory=list)
    problem: Problem | None = None

    def __post_init__(self) -> None:
        for slot in filter(None, (*self.due, self.upcoming)):
            check_aware(slot.run_after, *slot.interval)
        for interval in self.manual:
            check_aware(*interval)


@dataclass(frozen=True)
class Deferral:
    """What a deferred task waits for, and how it goes on. Values are encoded as XComs are."""

    method: str
    kwargs: str
    trigger: tuple[str, str] | None = None  # A class and its arguments. None if the task only waits for a time.
    event: str | None = None  # A task that is due again with neither an event nor an error has timed out.
    error: str = ""


@dataclass(frozen=True)
class AssetUpdate:
    name: str
    uri: str
    extra: dict[str, Any] = dataclasses.field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    partition_key: str | None = None

    def __post_init__(self) -> None:
        for name in (self.name, self.uri, *self.aliases):
            check_asset_name(name)
        check_partition_key(self.partition_key)


def check_partition_key(key: str | None) -> None:
    if key is not None and not (0 < len(key) <= limits.ID_LENGTH and key.isprintable()):
        raise ValueError(f"A partition's key must have 1 to {limits.ID_LENGTH} printable characters: {key[:60]!r}")


@dataclass(frozen=True)
class PartitionsMapped:
    """For each event that was asked about, the keys of the DAG's partitions that it belongs to."""

    keys: list[list[str]]
    errors: list[str]

    def __post_init__(self) -> None:
        for keys in self.keys:
            if len(keys) > limits.EVENTS_OF_A_TRY:
                raise ValueError(f"One event can belong to at most {limits.EVENTS_OF_A_TRY:,} partitions.")
            for key in keys:
                check_partition_key(key)


@dataclass(frozen=True)
class PartitionsReady:
    """The partitions that have all they wait for, each with its date if it has one."""

    dates: dict[str, datetime | None]

    def __post_init__(self) -> None:
        check_aware(*self.dates.values())


@dataclass(frozen=True)
class Question:
    """What a task asks of a person."""

    subject: str
    options: list[str]
    body: str | None = None
    defaults: list[str] | None = None
    multiple: bool = False
    params: dict[str, ParamSpec] = dataclasses.field(default_factory=dict)
    assigned_users: list[dict[str, str]] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.options:
            raise ValueError("A question needs at least one option.")
        if self.defaults:
            self.check_choice(self.defaults)

    def check_choice(self, chosen: list[str]) -> None:
        if unknown := [option for option in chosen if option not in self.options]:
            raise ValueError(f"{unknown[0]!r} is not one of the options: {', '.join(self.options)}.")
        if not chosen or (len(chosen) > 1 and not self.multiple):
            raise ValueError(f"Choose {'at least' if self.multiple else 'exactly'} one option.")


@dataclass(frozen=True)
class Repeat:
    """A loop's gate asks for another iteration."""

    task_ids: list[str]
    memory: str


@dataclass(frozen=True)
class Outcome:
    """How a try ended."""

    state: Literal["success", "failed", "skipped", "up_for_reschedule", "deferred", "awaiting_input", "removed"]
    error: str = ""
    final: bool = False  # A failure that is not to be retried.
    value: str | None = None  # The return value, as an XCom.
    length: int | None = None
    skips: list[str] | None = None
    wait_seconds: float | None = None  # After a failure, in place of the task's retry_delay.
    deferral: Deferral | None = None
    question: Question | None = None
    repeat: Repeat | None = None
    label: str | None = None
    links: dict[str, str | None] | None = None
    updates: tuple[AssetUpdate, ...] = ()
    libraries: tuple[str, ...] = ()
    peak_memory: int | None = None  # Of its largest process, in bytes.
    cpu_seconds: float | None = None
    callbacks_follow: bool = False
    import_is_stale: bool = False  # The task did not begin, and needs a process that imports its file anew.

    def __post_init__(self) -> None:
        is_sound = abs(self.length or 0) <= limits.INTEGER and 0 <= (self.wait_seconds or 0) <= LONGEST_WAIT
        if not (is_sound and 0 <= (self.peak_memory or 0) < 2**60):
            raise ValueError("A number is out of range.")
        if (self.state in ("deferred", "awaiting_input")) != (self.deferral is not None):
            raise ValueError("A deferral goes with the states deferred and awaiting_input, and with no other.")
        if (self.state == "awaiting_input") != (self.question is not None):
            raise ValueError("A question goes with the state awaiting_input, and with no other.")
        if len(self.updates) > limits.EVENTS_OF_A_TRY:
            raise ValueError(f"A task can update at most {limits.EVENTS_OF_A_TRY:,} assets at once.")
