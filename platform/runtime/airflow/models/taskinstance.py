"""`ti`: the running task instance, and its XComs."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterable, Mapping, Sized
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn
from urllib.parse import quote
from uuid import UUID

from airflow import settings
from airflow.exceptions import AirflowException
from airflow.models.dagrun import DagRun
from airflow.models.query import Query, Table
from airflow.models.xcom import XCOM_RETURN_KEY
from airflow.models.xcom_arg import PlainXComArg, items_of
from airflow.serialization.tagged import decode, encode
from airflow.utils.context import Context, get_current_context
from airflow.utils.log.logging_mixin import LoggingMixin
from airflow.utils.timezone import from_iso
from airflow.utils.types import NOTSET
from dagyard_core.states import TaskState
from dagyard_core.wire import Repeat
from dagyard_runner import host

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = -1


class _Row(NamedTuple):
    task_id: str
    map_index: int
    text: str


def length_of(value: Any) -> int:
    """How many instances a task that maps over this value has, or -1 if it cannot be mapped over."""
    return len(value) if isinstance(value, Sized) and not isinstance(value, str | bytes) else -1


_COLUMNS = (
    "dag_id run_id task_id map_index state try_number operator pool logical_date execution_date start_date end_date"
)


class TaskInstance(LoggingMixin, Table, columns=_COLUMNS):
    """The one that is running, one that a query found, or with `TaskInstance(task, date)` one that is looked up."""

    task: BaseOperator
    job_id, unixname, test_mode = None, "airflow", False
    test_params: Mapping[str, Any] = {}

    def __init__(
        self, task: BaseOperator, execution_date: datetime | None = None, run_id: str | None = None, map_index: int = -1
    ) -> None:
        place = {"dag_id": task.dag_id, "task_id": task.task_id, "map_index": map_index}
        found = Query(TaskInstance).among(logical_date=execution_date, run_id=run_id, **place).first()
        vars(self).update(vars(found) if found else place | {"state": None, "run_id": run_id}, task=task)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> TaskInstance:
        made = cls.__new__(cls)
        made._fill(row)
        return made

    def _fill(self, row: dict[str, Any]) -> None:
        self.dag_run = DagRun.from_row(row["run"])
        self.dag_id, self.run_id = self.dag_run.dag_id, self.dag_run.run_id
        self.logical_date = self.execution_date = self.dag_run.logical_date
        self.task_id: str = row["task_id"]
        self.map_index: int = row["map_index"]
        self.try_number: int = row["try_number"]
        self.max_tries: int = row["max_tries"]
        self.reschedules: int = row["reschedules"]
        self.state: TaskState | None = (state := row.get("state", "running")) and TaskState(state)
        self.start_date, self.first_start_date = from_iso(row["started_at"]), from_iso(row["first_started_at"])
        self.end_date: datetime | None = from_iso(row.get("ended_at"))
        self.pool, self.operator = row.get("pool"), row.get("operator")
        self.id = UUID(int=row["id"])
        self.skips: set[str] = set()
        self.repeat: Repeat | None = None
        self.answers: list[list[Any]] = []  # What `request_input` has been told in this try, by key.
        self.answers_to_replay: list[list[Any]] = []
        self.result_length: int | None = None
        self._prefetched: dict[tuple[str, str], list[_Row]] = {}

    def attach(self, task: BaseOperator) -> TaskInstance:
        self.task, self.dag_run.dag = task, task.dag
        self.pool, self.queue, self.operator = task.pool, task.queue, task.task_type
        self.pid, self.queued_dttm, self.priority_weight = os.getpid(), self.start_date, task.priority_weight
        return self

    def current_state(self, session: object = None) -> TaskState | None:
        names = ("dag_id", "run_id", "task_id", "map_index")
        found = Query(TaskInstance).filter_by(**{name: getattr(self, name) for name in names}).first()
        return found.state if found else None

    def set_state(self, state: str | None, session: object = None) -> bool:
        """As marking or clearing it on its page does."""
        host.ask(
            "set_state",
            dag_id=self.dag_id,
            run_id=self.run_id,
            task_id=self.task_id,
            map_index=self.map_index,
            state=state,
        )
        self.state = TaskState(state) if state else None
        return True

    def refresh_from_db(self, session: object = None) -> None:
        self.state = self.current_state()

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None, session: object = None) -> TaskInstance | None:
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    @property
    def previous_ti(self) -> TaskInstance | None:
        return self.get_previous_ti()

    @property
    def previous_ti_success(self) -> TaskInstance | None:
        return self.get_previous_ti("success")

    def __repr__(self) -> str:
        index = f" map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @property
    def task_display_name(self) -> str:
        return self.task.task_display_name if hasattr(self, "task") else self.task_id

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    @property
    def hostname(self) -> str:
        return socket.gethostname()

    @property
    def duration(self) -> float | None:
        return (self.end_date - self.start_date).total_seconds() if self.end_date and self.start_date else None

    @property
    def log_url(self) -> str:
        index = f"?map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"{self.dag_run.url}/tasks/{quote(self.task_id)}{index}"

    mark_success_url = log_url

    @property
    def answer_url(self) -> str:
        return f"{self.dag_run.url}/tasks/{quote(self.task_id)}/answer?map_index={self.map_index}"

    def render_templates(self, context: Any = None, jinja_env: Any = None) -> BaseOperator:
        self.task.render_template_fields(context or get_current_context(), jinja_env)
        return self.task

    @staticmethod
    def get_dr_count(dag_id: str, logical_dates: Any = None, run_ids: Any = None, states: Any = None) -> int:
        return Query(DagRun).among(dag_id=dag_id, logical_date=logical_dates, run_id=run_ids, state=states).count()

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> str:
        return str(Query(DagRun).filter_by(dag_id=dag_id, run_id=run_id).one().state)

    @staticmethod
    def get_ti_count(dag_id: str, *, states: Any = None, **which: Any) -> int:
        return _instances(dag_id, **which).among(state=states).count()

    @staticmethod
    def get_task_states(dag_id: str, **which: Any) -> dict[str, dict[str, Any]]:
        states: dict[str, dict[str, Any]] = {}
        for each in _instances(dag_id, **which):
            name = each.task_id if each.map_index < 0 else f"{each.task_id}_{each.map_index}"
            states.setdefault(each.run_id, {})[name] = each.state
        return states

    def map_length(self) -> int | None:
        return int(host.ask("map_length", task_id=self.task_id)) if self.map_index >= 0 else None

    def get_dagrun(self, session: object = None) -> DagRun:
        return self.dag_run

    def get_template_context(self, session: object = None) -> Context:
        return get_current_context()

    def xcom_push(self, key: str, value: Any, execution_date: object = None, session: object = None) -> None:
        host.ask("xcom_push", key=key, value=encode(value))
        if key == XCOM_RETURN_KEY:
            self.result_length = length_of(value)

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = XCOM_RETURN_KEY,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        dag_id, run_id = dag_id or self.dag_id, run_id or self.run_id
        if task_ids is None and settings.DIALECT == 3:
            task_ids = self.task_id
        names = [task_ids] if isinstance(task_ids, str) else None if task_ids is None else list(task_ids)
        indexes = [map_indexes] if isinstance(map_indexes, int) else None if map_indexes is None else list(map_indexes)
        rows = self._pull(
            task_ids=names, key=key, map_indexes=indexes, dag_id=dag_id, run_id=run_id, prior=bool(include_prior_dates)
        )
        if settings.DIALECT == 3 and map_indexes is None:
            default = None  # Airflow 3 uses it only for an index that is asked for.
        if names is not None and not isinstance(task_ids, str):
            found: dict[str, list[Any]] = {}
            for row in _in_order(rows, indexes):
                found.setdefault(row.task_id, []).append(decode(row.text))
            missing = [default] if settings.DIALECT == 3 else []
            return [value for name in names for value in found.get(name, missing)]
        if map_indexes is not None and not isinstance(map_indexes, int):
            return [decode(row.text) for row in _in_order(rows, indexes)]
        if not rows:
            return default
        if rows[0].map_index < 0 or isinstance(map_indexes, int) or (len(rows) == 1 and settings.DIALECT == 3):
            return decode(rows[0].text)
        return [decode(row.text) for row in _in_order(rows, None) if row.task_id == rows[0].task_id]

    def _pull(self, **query: Any) -> list[_Row]:
        """The newest first."""
        return [_Row(*row) for row in host.ask("xcom_pull", **query)]

    def _aligned(self, operator: BaseOperator) -> bool:
        return self.task.mapped_group is not None and operator.mapped_group is self.task.mapped_group

    def prefetch(self, arguments: list[PlainXComArg]) -> None:
        """Fetch many tasks' results in one question."""
        wanted: dict[tuple[str, bool], list[str]] = {}
        for each in arguments:
            if (each.operator.task_id, each.key) not in self._prefetched:
                self._prefetched[each.operator.task_id, each.key] = []
                wanted.setdefault((each.key, self._aligned(each.operator)), []).append(each.operator.task_id)
        for (key, aligned), names in wanted.items():
            for row in self._pull(task_ids=names, key=key, map_indexes=[self.map_index] if aligned else None):
                self._prefetched[row.task_id, key].append(row)

    def argument(self, argument: PlainXComArg) -> Any:
        """The value of another task's result as this instance sees it, or NOTSET."""
        self.prefetch([argument])
        rows = self._prefetched[argument.operator.task_id, argument.key]
        if argument.operator.expansion and not self._aligned(argument.operator):
            return [decode(row.text) for row in _in_order(rows, None)]
        return decode(rows[0].text) if rows else NOTSET

    def argument_length(self, operator: BaseOperator) -> int:
        return int(host.ask("result_length", task_id=operator.task_id, mapped=operator.expansion is not None))

    def argument_item(self, operator: BaseOperator, index: int) -> Any:
        """One item of a result. The host picks it out, or each of n instances would read all n items."""
        text = host.ask("result_item", task_id=operator.task_id, mapped=operator.expansion is not None, index=index)
        return items_of(self.argument(operator.output))[index] if text is None else decode(text)


def _instances(
    dag_id: str,
    map_index: int | None = None,
    task_ids: Any = None,
    task_group_id: str | None = None,
    logical_dates: Any = None,
    run_ids: Any = None,
) -> Query:
    task_ids = host.ask("task_ids", dag_id=dag_id, group=task_group_id) if task_group_id else task_ids
    return Query(TaskInstance).among(
        dag_id=dag_id, map_index=map_index, task_id=task_ids, logical_date=logical_dates, run_id=run_ids
    )


def _in_order(rows: list[_Row], indexes: list[int] | None) -> list[_Row]:
    return sorted(rows, key=lambda row: indexes.index(row.map_index) if indexes else row.map_index)


RuntimeTaskInstance = RuntimeTaskInstanceProtocol = TaskInstance
TaskInstanceState = TaskState


def clear_task_instances(*_: Any, **__: Any) -> NoReturn:
    raise AirflowException("A task cannot clear others here. Use the REST API's clearTaskInstances.")
