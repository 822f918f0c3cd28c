"""DAG and @dag."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from types import FrameType
from typing import TYPE_CHECKING, Any

import jinja2

from airflow import settings, templates
from airflow.configuration import conf
from airflow.exceptions import AirflowException, DuplicateTaskIdFound, TaskNotFound
from airflow.models import scope
from airflow.models.dagmodel import DagModel
from airflow.models.dagrun import DagRun, last_run
from airflow.models.param import DagParam, ParamsDict
from airflow.models.query import Column, Query
from airflow.timetables import builtin
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.utils import timezone
from airflow.utils.decorators import spell_out
from airflow.utils.log.logging_mixin import LoggingMixin
from airflow.utils.task_group import TaskGroup
from airflow.utils.types import NOTSET
from dagyard_core.graph import reachable
from dagyard_core.spec import check_id
from dagyard_core.ticks import PRESETS

if TYPE_CHECKING:
    from airflow.models.baseoperator import BaseOperator

__all__ = ["DAG", "DagModel", "dag"]

# The DAGs made in a `with` block or by @dag, which count without being assigned to a name.
registered_dags: list[DAG] = []


class _Arguments:
    """DAG's plain arguments, with their defaults."""

    template_undefined: type[jinja2.Undefined] = jinja2.StrictUndefined
    user_defined_macros: dict[str, Any] | None = None
    user_defined_filters: dict[str, Any] | None = None
    jinja_environment_kwargs: dict[str, Any] | None = None
    render_template_as_native_obj: bool = False
    catchup: bool = conf.obeyed("scheduler", "catchup_by_default")
    max_active_tasks: int = conf.obeyed("core", "max_active_tasks_per_dag")
    max_active_runs: int = conf.obeyed("core", "max_active_runs_per_dag")
    max_consecutive_failed_dag_runs: int = conf.obeyed("core", "max_consecutive_failed_dag_runs_per_dag")
    dagrun_timeout: timedelta | None = None
    fail_fast: bool = False
    deadline: Any = None
    sla_miss_callback: Any = None
    on_success_callback: Any = None
    on_failure_callback: Any = None
    is_paused_upon_creation: bool = conf.obeyed("core", "dags_are_paused_at_creation")
    auto_register: bool = True
    doc_md: str | None = None
    dag_display_name: str
    # These concern only Airflow's own pages and storage.
    default_view: str | None = None
    orientation: str | None = None
    access_control: Any = None
    owner_links: Any = None
    full_filepath: str | None = None
    allowed_run_types: Any = None
    disable_bundle_versioning: bool = False
    rerun_with_latest_version: bool | None = None


_RENAMED = {"concurrency": "max_active_tasks", "fail_stop": "fail_fast"}


class _Edges(Mapping[str, Iterable[str]]):
    def __init__(self, tasks: dict[str, BaseOperator], upstream: bool) -> None:
        self._tasks, self._upstream = tasks, upstream

    def __getitem__(self, task_id: str) -> Iterable[str]:
        return self._tasks[task_id].get_direct_relative_ids(self._upstream)

    def __iter__(self) -> Any:
        return iter(self._tasks)

    def __len__(self) -> int:
        return len(self._tasks)


class DAG(_Arguments, LoggingMixin):
    parent_dag: DAG | None = None

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        schedule_interval: Any = NOTSET,
        timetable: Any = NOTSET,
        start_date: datetime | str | None = None,
        end_date: datetime | str | None = None,
        *,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Iterable[str] | None = None,
        template_searchpath: Any = None,
        **options: Any,
    ) -> None:
        check_id("dag_id", dag_id)
        self.dag_id = self.dag_display_name = dag_id
        self.description = description
        for given, value in options.items():
            if (name := _RENAMED.get(given, given)) not in _Arguments.__annotations__:
                raise TypeError(f"DAG {dag_id!r} has no argument {given!r}.")
            if value is not None:
                setattr(self, name, value)
        self.tags = [tags] if isinstance(tags, str) else list(tags or ())
        one_folder = isinstance(template_searchpath, str | os.PathLike)
        self.template_searchpath = [template_searchpath] if one_folder else template_searchpath
        self.fileloc, self.line = _place_of_definition()

        self.default_args = dict(default_args or {})
        self.params = ParamsDict(params)
        self.params.update(self.default_args.pop("params", None) or {})

        self.timezone = timezone.coerce_datetime(start_date or self.default_args.get("start_date") or _SOME_DAY).tzinfo
        self.start_date, self.end_date = self._in_utc(start_date), self._in_utc(end_date)
        for name in self.default_args.keys() & {"start_date", "end_date"}:
            self.default_args[name] = self._in_utc(self.default_args[name])

        schedules = [each for each in (schedule, schedule_interval, timetable or NOTSET) if each is not NOTSET]
        if len(schedules) > 1:
            raise ValueError(f"DAG {dag_id!r} may have only one of schedule, schedule_interval and timetable.")
        unscheduled = timedelta(days=1) if settings.DIALECT == 2 else None
        self.schedule = self.schedule_interval = schedules[0] if schedules else unscheduled
        self.timetable = builtin.timetable_for(self.schedule, self.timezone)

        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.used_ids: set[str] = set()
        self.edge_info: dict[str, dict[str, dict[str, str]]] = {}
        self.task_group = TaskGroup(None, dag=self)

    def _in_utc(self, moment: datetime | str | None) -> datetime | None:
        return timezone.convert_to_utc(timezone.coerce_datetime(moment, self.timezone)) if moment else None

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def __enter__(self) -> DAG:
        scope.dags.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.dags.pop()
        if self.auto_register:
            registered_dags.append(self)

    def __rshift__(self, task: BaseOperator) -> BaseOperator:
        """Airflow 1.10's `dag >> task`."""
        task.dag = self
        return task

    def add_task(self, task: BaseOperator, group: TaskGroup | None = None) -> None:
        if task._dag is self:
            return
        if task._dag:
            raise AirflowException(f"The task {task.task_id!r} is in {task.dag_id!r}, so cannot be in {self.dag_id!r}.")
        if task.task_id in self.used_ids:
            raise DuplicateTaskIdFound(f"DAG {self.dag_id!r} already has a task or group named {task.task_id!r}.")
        self.used_ids.add(task.task_id)
        self.task_dict[task.task_id] = task
        task._dag = self
        group = task.task_group = group or task.task_group or self.task_group
        group.children[task.task_id] = task
        task.start_date = max(filter(None, (task.start_date, self.start_date)), default=None)
        task.end_date = min(filter(None, (task.end_date, self.end_date)), default=None)

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def topological_sort(self, include_subdag_tasks: bool = False) -> tuple[BaseOperator, ...]:
        order = TopologicalSorter({task.task_id: sorted(task.upstream_task_ids) for task in self.tasks}).static_order()
        return tuple(self.task_dict[task_id] for task_id in order)

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            raise TaskNotFound(f"DAG {self.dag_id!r} has no task {task_id!r}.")
        return self.task_dict[task_id]

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def validate(self) -> None:
        self.timetable.validate()

    def get_run_data_interval(self, run: DagRun) -> DataInterval | None:
        return run.data_interval

    def get_dagruns_between(self, start_date: datetime, end_date: datetime, session: object = None) -> list[DagRun]:
        return DagRun.find(self.dag_id, execution_start_date=start_date, execution_end_date=end_date)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(upstream_task_id).set_downstream(self.get_task(downstream_task_id))

    def relatives(self, task_ids: Iterable[str], *, upstream: bool = False) -> set[str]:
        return reachable(task_ids, _Edges(self.task_dict, upstream))

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def normalized_schedule_interval(self) -> Any:
        schedule = self.schedule_interval
        return (
            None if schedule == "@once" else PRESETS.get(schedule, schedule) if isinstance(schedule, str) else schedule
        )

    @property
    def filepath(self) -> str:
        return self.relative_fileloc

    def get_tree_view(self) -> str:
        def lines(tasks: Iterable[BaseOperator], depth: int) -> Iterator[str]:
            for task in sorted(tasks, key=lambda each: each.task_id):
                yield f"{'    ' * depth}{task}\n"
                yield from lines(task.downstream_list, depth + 1)

        return "".join(lines(self.roots, 0))

    def tree_view(self) -> None:
        print(self.get_tree_view(), end="")

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @property
    def owner(self) -> str:
        return ", ".join(sorted({task.owner for task in self.tasks}))

    @property
    def is_subdag(self) -> bool:
        return self.parent_dag is not None

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @property
    def concurrency(self) -> int:
        return self.max_active_tasks

    @property
    def relative_fileloc(self) -> str:
        return os.path.relpath(self.fileloc, settings.DAGS_FOLDER)

    @property
    def folder(self) -> str:
        return os.path.dirname(self.fileloc)

    @property
    def task(self) -> Any:
        from airflow.decorators import task

        return functools.partial(task, dag=self)

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        if default is not NOTSET:
            self.params[name] = default
        return DagParam(name)

    def get_dagrun(
        self, execution_date: Any = None, run_id: str | None = None, session: object = None
    ) -> DagRun | None:
        return next(iter(DagRun.find(self.dag_id, run_id, execution_date)), None)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return last_run(self.dag_id, include_externally_triggered)

    def get_is_paused(self, session: object = None) -> bool | None:
        return model.is_paused if (model := DagModel.get_dagmodel(self.dag_id)) else None

    def get_latest_execution_date(self, session: object = None) -> datetime | None:
        return run.logical_date if (run := last_run(self.dag_id, True)) else None

    is_paused = property(get_is_paused)
    latest_execution_date = property(get_latest_execution_date)

    def get_task_instances(
        self, start_date: Any = None, end_date: Any = None, state: Any = None, session: object = None
    ) -> list[Any]:
        from airflow.models.taskinstance import TaskInstance

        date = Column(TaskInstance, "logical_date")
        within = [
            date >= (start_date or timezone.utcnow() - timedelta(days=30)),
            date <= (end_date or timezone.utcnow()),
        ]
        return Query(TaskInstance).among(dag_id=self.dag_id, state=state or None).filter(*within).order_by(date).all()

    def get_active_runs(self) -> list[Any]:
        return [run.logical_date for run in DagRun.find(self.dag_id, state="running")]

    def get_num_active_runs(self, **_: Any) -> int:
        return len(self.get_active_runs())

    def get_template_env(self, *, force_sandboxed: bool = False) -> jinja2.Environment:
        return templates.environment(self, native=False if force_sandboxed else None)

    @property
    def time_restriction(self) -> TimeRestriction:
        """From the first date that any task has to the last, unless some task has no end."""
        starts = [moment for moment in (self.start_date, *(task.start_date for task in self.tasks)) if moment]
        ends = [task.end_date for task in self.tasks]
        latest = max(filter(None, (self.end_date, *ends)), default=None) if all(ends) else self.end_date
        earliest = min(starts, default=None)
        return TimeRestriction(timezone.coerce_datetime(earliest), timezone.coerce_datetime(latest), self.catchup)

    def next_dagrun_info(self, last: DataInterval | None, *, restricted: bool = True) -> DagRunInfo | None:
        restriction = self.time_restriction if restricted else TimeRestriction(None, None, True)
        return self.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    def following_schedule(self, dttm: datetime, interval: DataInterval | None = None) -> datetime | None:
        if interval is None:
            return builtin.neighbour(self.timetable, dttm, later=True)
        following = self.next_dagrun_info(interval, restricted=False)
        return following.logical_date if following else None

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        return builtin.neighbour(self.timetable, dttm, later=False)


spell_out(DAG.__init__, [*_Arguments.__annotations__, *_RENAMED])


class DagContext:
    push_context_managed_dag = staticmethod(DAG.__enter__)
    get_current_dag = get_current = staticmethod(scope.current_dag)

    @staticmethod
    def pop_context_managed_dag() -> None:
        scope.dags[-1].__exit__()


_SOME_DAY = timezone.coerce_datetime(datetime(2000, 1, 1))


def _place_of_definition() -> tuple[str, int | None]:
    """The file being imported, and its line that led here."""
    place: tuple[str, int | None] = (f"{settings.DAGS_FOLDER}/", None)
    frame: FrameType | None = sys._getframe()
    while frame:
        name = frame.f_code.co_filename
        if name.startswith(settings.AIRFLOW_HOME) and name != place[0]:
            place = (name, frame.f_lineno)
        frame = frame.f_back
    return place


def dag(dag_id: Any = "", **options: Any) -> Any:
    """Turns a function into one that makes a DAG. The function's arguments become the DAG's params."""

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> DAG:
            bound = inspect.signature(function).bind(*args, **kwargs)
            bound.apply_defaults()
            documented: dict[str, Any] = {"doc_md": function.__doc__}
            with DAG(name or function.__name__, **documented | options) as made:
                for key, value in bound.arguments.items():
                    if bound.signature.parameters[key].kind not in _VARIADIC:
                        bound.arguments[key] = made.param(key, value)
                function(*bound.args, **bound.kwargs)
            return made

        return make

    name = "" if callable(dag_id) else dag_id
    return decorate(dag_id) if callable(dag_id) else decorate


_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
