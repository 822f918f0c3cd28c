"""BaseOperator: a task's arguments and its place in a DAG."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from airflow.configuration import conf
from airflow.exceptions import AirflowException, TaskDeferred
from airflow.models import scope
from airflow.models.dependencies import DependencyMixin, chain, chain_linear, cross_downstream
from airflow.models.param import ParamsDict
from airflow.models.templater import Templater
from airflow.models.xcom import XCOM_RETURN_KEY
from airflow.models.xcom_arg import PlainXComArg, references
from airflow.utils import timezone
from airflow.utils.decorators import spell_out
from airflow.utils.log.logging_mixin import LoggingMixin
from airflow.utils.module_loading import import_string
from airflow.utils.weight_rule import WeightRule
from dagyard_core import limits
from dagyard_core.spec import DEFAULT_POOL, Expansion, check_id
from dagyard_core.trigger_rules import TriggerRule

if TYPE_CHECKING:
    from airflow.models.dag import DAG
    from airflow.models.mappedoperator import OperatorPartial
    from airflow.utils.task_group import TaskGroup

__all__ = ["BaseOperator", "BaseOperatorLink", "chain", "chain_linear", "cross_downstream"]


DEFAULT_OWNER, DEFAULT_QUEUE = conf.obeyed("operators", "default_owner"), conf.obeyed("operators", "default_queue")
ID_LEN = limits.ID_LENGTH
DEFAULT_RETRIES = conf.obeyed("core", "default_task_retries")


class _Arguments:
    """The arguments that every operator takes, with their defaults."""

    owner: str = DEFAULT_OWNER
    email: str | Iterable[str] | None = None
    email_on_retry: bool = True
    email_on_failure: bool = True
    email_on_success: bool = False
    retries: int = DEFAULT_RETRIES
    retry_delay: timedelta = timedelta(seconds=conf.obeyed("core", "default_task_retry_delay"))
    retry_exponential_backoff: bool | float = False
    max_retry_delay: timedelta | None = None
    retry_policy: Any = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    depends_on_past: bool = False
    ignore_first_depends_on_past: bool = True
    wait_for_past_depends_before_skipping: bool = False
    wait_for_downstream: bool = False
    priority_weight: int = 1
    weight_rule: Any = WeightRule(conf.obeyed("core", "default_task_weight_rule"))
    queue: str = DEFAULT_QUEUE
    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    sla: timedelta | None = None
    execution_timeout: timedelta | None = (
        timedelta(seconds=conf.obeyed("core", "default_task_execution_timeout") or 0) or None
    )
    on_execute_callback: Any = None
    on_failure_callback: Any = None
    on_success_callback: Any = None
    on_retry_callback: Any = None
    on_skipped_callback: Any = None
    _pre_execute_hook: Any = None
    _post_execute_hook: Any = None
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    resources: Any = None
    run_as_user: str | None = None
    map_index_template: str | None = None
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    executor: str | None = None
    executor_config: Any = None
    do_xcom_push: bool = True
    multiple_outputs: bool = False
    inlets: list[Any]
    outlets: list[Any]
    doc: str | None = None
    doc_md: str | None = None
    doc_json: str | None = None
    doc_yaml: str | None = None
    doc_rst: str | None = None
    _task_display_name: str | None = None
    provide_context: bool = False
    logger_name: str | None = None
    allow_nested_operators: bool = True
    render_template_as_native_obj: bool | None = None


def _duration(value: timedelta | float) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(seconds=value)


def _weight_rule(rule: Any) -> Any:
    """One of the three, or a PriorityWeightStrategy."""
    if not isinstance(rule, str):
        return rule
    return import_string(rule)() if "." in rule else WeightRule(rule)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


# An argument's name, and the attribute that holds it.
ARGUMENTS = {name: name for name in _Arguments.__annotations__ if not name.startswith("_")} | {
    "pre_execute": "_pre_execute_hook",
    "post_execute": "_post_execute_hook",
    "task_display_name": "_task_display_name",
    "task_concurrency": "max_active_tis_per_dag",
}
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "retries": int,
    "weight_rule": _weight_rule,
    "trigger_rule": TriggerRule,
    **dict.fromkeys(("retry_delay", "max_retry_delay", "execution_timeout"), _duration),
    **dict.fromkeys(("inlets", "outlets"), _listed),
}
PLACEMENT = ("task_id", "dag", "task_group", "params", "default_args")
_OBSOLETE = ("xcom_push",)  # Airflow 1.10 needed it for what now always happens.


def _with_default_args(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap an `__init__` so that arguments which it names, and the caller left out, come from default_args."""
    parameters = list(inspect.signature(init).parameters.values())[1:]
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]

    takes_more = any(each.kind == each.VAR_KEYWORD for each in parameters)

    @functools.wraps(init)
    def initialize(self: BaseOperator, *args: Any, **kwargs: Any) -> None:
        if outermost := "_defaults" not in self.__dict__:
            self._defaults = default_args(kwargs)
            if self.old_arguments:
                kwargs, self._defaults = (_renamed(each, self.old_arguments) for each in (kwargs, self._defaults))
        if self._defaults:
            if outermost and takes_more:
                kwargs["default_args"] = self._defaults  # Operators read their own defaults from here.
            kwargs = {name: self._defaults[name] for name in names[len(args) :] if name in self._defaults} | kwargs
        init(self, *args, **kwargs)
        if outermost and self._dag and self._dag.task_dict.get(self.task_id) is self:
            self.link_arguments()

    return initialize


def _renamed(arguments: dict[str, Any], old_names: Mapping[str, str]) -> dict[str, Any]:
    old = {name: arguments[name] for name in old_names if name in arguments}
    renamed = {old_names[name]: value for name, value in old.items()}
    if clashing := [name for name, value in old.items() if renamed[old_names[name]] != value]:
        raise TypeError(f"{clashing[0]} and another argument differ, but are now the one {old_names[clashing[0]]}.")
    return {name: value for name, value in arguments.items() if name not in old} | renamed


def placement(kwargs: Mapping[str, Any]) -> tuple[DAG | None, TaskGroup | None]:
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or (group.dag if group else scope.current_dag())
    return dag, group or (scope.current_group(dag) if dag else None)


def default_args(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    dag, group = placement(kwargs)
    inherited = dag.default_args | group.default_args if dag and group else {}
    return inherited | (kwargs.get("default_args") or {})


class BaseOperator(_Arguments, Templater, DependencyMixin, LoggingMixin):
    ui_color, ui_fgcolor = "#fff", "#000"
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Collection[str] = ()
    template_fields_renderers: ClassVar[dict[str, str]] = {}
    old_arguments: ClassVar[Mapping[str, str]] = {}  # Names that it once took, and today's for each.
    extra_arguments: ClassVar[Collection[str]] = ()  # Those that it takes though no signature names them.
    is_mapped = start_from_trigger = False
    start_trigger_args: Any = None
    custom_operator_name: str | None = None
    is_setup = is_teardown = on_failure_fail_dagrun = False
    task_group: TaskGroup | None = None
    task_id = ""
    _dag: DAG | None = None
    _defaults: dict[str, Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _with_default_args(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):  # A tuple of one, with its comma forgotten.
            cls.template_fields = (cls.template_fields,)

    @_with_default_args
    def __init__(self, task_id: str, **kwargs: Any) -> None:
        unknown = [name for name in kwargs if name not in ARGUMENTS and name not in PLACEMENT + _OBSOLETE]
        if unknown and not conf.obeyed("operators", "allow_illegal_arguments"):
            raise TypeError(
                f"{type(self).__name__} (task {task_id!r}) has no argument {', '.join(map(repr, unknown))}."
            )
        check_id("task_id", task_id)
        dag, group = placement(kwargs)
        self.task_id = group.child_id(task_id) if group else task_id
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        self.inlets, self.outlets, self.executor_config = [], [], {}
        self.params = ParamsDict(dag.params if dag else None)
        for params in (self._defaults.get("params"), kwargs.get("params")):
            if params:
                self.params.update(params)
        for name, value in (self._defaults | kwargs).items():
            if name in ARGUMENTS and value is not None:
                setattr(self, ARGUMENTS[name], _CONVERTERS[name](value) if name in _CONVERTERS else value)
        self.depends_on_past = self.depends_on_past or self.wait_for_downstream
        for name in ("start_date", "end_date"):
            if moment := getattr(self, name):
                setattr(self, name, timezone.convert_to_utc(timezone.coerce_datetime(moment, dag and dag.timezone)))
        if dag and group:
            dag.add_task(self, group)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {self.task_id}>"

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        from airflow.models.mappedoperator import OperatorPartial

        return OperatorPartial(cls, kwargs)

    def execute(self, context: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no execute() method.")

    def pre_execute(self, context: Any) -> None:
        if self._pre_execute_hook:
            self._pre_execute_hook(context)

    def post_execute(self, context: Any, result: Any = None) -> None:
        if self._post_execute_hook:
            self._post_execute_hook(context, result)

    def unchecked_params(self) -> Collection[str]:
        """Those that need no valid value when the task starts."""
        return ()

    def on_kill(self) -> None:
        """Called when the task times out or is stopped, to end what it started elsewhere."""

    def defer(self, *, trigger: Any, method_name: str, kwargs: Any = None, timeout: Any = None) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any], context: Any) -> Any:
        if next_method == "__fail__":
            raise next_kwargs["error"]
        return getattr(self, next_method)(context, **next_kwargs)

    def prepare(self, context: Any) -> BaseOperator:
        """The operator to execute, with its templates rendered."""
        context["ti"].prefetch(self.argument_references())
        self.render_template_fields(context)
        return self

    @staticmethod
    def xcom_push(context: Any, key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    @staticmethod
    def xcom_pull(
        context: Any, task_ids: Any = None, dag_id: str | None = None, key: str = XCOM_RETURN_KEY, **options: Any
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, **options)

    @property
    def output(self) -> PlainXComArg:
        return PlainXComArg(self)

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return self.custom_operator_name or self.task_type

    @property
    def task_display_name(self) -> str:
        return self._task_display_name or self.task_id

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def does_nothing(self) -> bool:
        """Whether the task can succeed without being run."""
        return False

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise AirflowException(f"The task {self.task_id!r} is in no DAG. Pass dag=, or make it in a DAG's block.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG) -> None:
        if self._dag is not dag:
            dag.add_task(self)

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    @functools.cached_property
    def label(self) -> str:
        return self.task_id.removeprefix(self.task_group.child_id("") if self.task_group else "")

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets += inlets

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets += outlets

    def has_dag(self) -> bool:
        return self._dag is not None

    def get_dag(self) -> DAG | None:
        return self._dag

    @property
    def mapped_group(self) -> TaskGroup | None:
        return self.task_group.mapped_group if self.task_group else None

    @property
    def loop_gate(self) -> Any:
        return self.task_group and self.task_group.loop_gate

    @property
    def expansion(self) -> Expansion | None:
        group = self.mapped_group
        return group.expand_input.expansion if group and group.expand_input else None

    @property
    def roots(self) -> list[BaseOperator]:
        return [self]

    leaves = roots

    def add_child(self, child: BaseOperator, label: str | None = None) -> None:
        if not (dag := self._dag or child._dag):
            raise AirflowException(f"The tasks {self.task_id!r} and {child.task_id!r} are linked, but are in no DAG.")
        self.dag = child.dag = dag
        if (gate := self.loop_gate) not in (None, self, child.loop_gate):  # What follows a loop waits for all of it.
            gate.add_child(child, label)
            return
        self.downstream_task_ids.add(child.task_id)
        child.upstream_task_ids.add(self.task_id)
        if label:
            dag.edge_info.setdefault(self.task_id, {})[child.task_id] = {"label": label}

    def normalize(self) -> None:
        """Again, once the file has run: it may have assigned to attributes since the task was made."""
        self.link_arguments()
        for name in _CONVERTERS.keys() & vars(self).keys():
            if (value := getattr(self, name)) is not None:
                setattr(self, name, _CONVERTERS[name](value))

    def argument_references(self) -> list[PlainXComArg]:
        return list(references([getattr(self, name, None) for name in self.template_fields]))

    def link_arguments(self) -> None:
        """Make the task wait for each task whose result it takes."""
        for reference in self.argument_references():
            if reference.operator.task_id not in self.upstream_task_ids:
                reference.operator.add_child(self)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.dag.relatives([self.task_id], upstream=upstream)

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_flat_relative_ids(upstream))]

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives()


AbstractOperator = Operator = BaseOperator


class BaseAsyncOperator(BaseOperator):
    async def aexecute(self, context: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no aexecute() method.")

    def execute(self, context: Any) -> Any:
        import asyncio

        return asyncio.run(self.aexecute(context))


class BaseOperatorLink:
    name = ""
    operators: ClassVar[list[type[BaseOperator]]] = []

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str | None:
        raise NotImplementedError(f"{type(self).__name__} has no get_link() method.")


spell_out(BaseOperator.__init__, [*ARGUMENTS, *PLACEMENT])
