"""Turns a DAG object into the data that the server keeps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow import listeners, settings
from airflow.assets import Asset, AssetAlias, BaseAsset
from airflow.configuration import conf
from airflow.exceptions import ParamValidationError
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import DAG
from airflow.serialization.tagged import encode
from airflow.timetables.builtin import schedule_spec
from airflow.utils.helpers import as_list
from airflow.utils.weight_rule import WeightRule
from dagyard_core import addresses
from dagyard_core.graph import Graph
from dagyard_core.spec import DagSpec, ParamSpec, TaskSpec, Watcher, shape
from dagyard_runner import memory
from dagyard_runner.text import printable

_MAILS_ON = {"success": "email_on_success", "failed": "email_on_failure", "up_for_retry": "email_on_retry"}


def _seconds(delta: timedelta | None) -> float | None:
    return None if delta is None else delta.total_seconds()


def _utc(moment: datetime | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(moment.timestamp(), timezone.utc)


def _text(value: object) -> str | None:
    return None if value is None else printable(str(value))


def _outlets(task: BaseOperator) -> tuple[str, ...]:
    return tuple(each.key for each in task.outlets if isinstance(each, Asset | AssetAlias))


def _task(task: BaseOperator) -> TaskSpec:
    group = task.mapped_group
    return TaskSpec(
        task_id=task.task_id,
        operator=printable(task.operator_name),
        downstream=tuple(sorted(task.downstream_task_ids)),
        trigger_rule=task.trigger_rule,
        display_name=None if task.task_display_name == task.task_id else _text(task.task_display_name),
        instant=task.does_nothing,
        start_date=_utc(task.start_date),
        end_date=_utc(task.end_date),
        retries=task.retries,
        retry_delay=task.retry_delay.total_seconds(),
        retry_backoff=2 if task.retry_exponential_backoff is True else float(task.retry_exponential_backoff or 1),
        max_retry_delay=_seconds(task.max_retry_delay),
        timeout=_seconds(task.execution_timeout),
        pool=str(task.pool),
        pool_slots=int(task.pool_slots),
        queue=str(task.queue),
        **_priority(task),
        **_mail(task),
        sla=_seconds(task.sla),
        memory_mb=memory.megabytes(task) if task.executor_config or task.resources else 0,
        doc=_text(task.doc_md or task.doc or task.doc_rst or None),
        labels=tuple(
            (child, printable(str(edge["label"]), 100))
            for child, edge in task.dag.edge_info.get(task.task_id, {}).items()
            if edge.get("label")
        ),
        outlets=_outlets(task),
        expansion=task.expansion,
        groups=task.task_group.path if task.task_group else (),
        mapped_group=group.group_id if group else None,
        role="teardown" if task.is_teardown else "setup" if task.is_setup else "work",
        counts_for_run=not task.is_teardown or bool(task.on_failure_fail_dagrun),
        depends_on_past=bool(task.depends_on_past),
        wait_for_downstream=bool(task.wait_for_downstream),
        max_active_in_dag=task.max_active_tis_per_dag,
        max_active_in_run=task.max_active_tis_per_dagrun,
        calls_back=bool(
            task.on_failure_callback or task.on_retry_callback or listeners.hooks("on_task_instance_failed")
        ),
    )


def _mail(task: BaseOperator) -> dict[str, Any]:
    emails = tuple(dict.fromkeys(filter(None, map(addresses.plain, addresses.split(task.email)))))
    states = tuple(state for state, flag in _MAILS_ON.items() if getattr(task, flag))
    return {"emails": emails, "mails_on": states} if emails else {}


def _warnings(dag: DAG) -> Iterator[str]:
    if wrong := {each for task in dag.tasks for each in addresses.split(task.email) if not addresses.plain(each)}:
        yield printable(f"No mail can be sent to these, which are not addresses: {', '.join(sorted(wrong))}", 500)


def _param(dag: DAG, name: str, *, scheduled: bool) -> ParamSpec:
    param = dag.params.get_param(name)
    try:
        param.resolve()
        required = False
    except ParamValidationError as error:
        if scheduled or param.has_value:
            raise ParamValidationError(f"The param {name!r} of DAG {dag.dag_id!r} is not valid: {error}.") from None
        required = True
    return param.describe(is_required=required)


def _named_assets(dag: DAG, awaited: BaseAsset | None) -> Iterator[Asset]:
    yield from awaited.assets() if awaited else ()
    yield from (each for task in dag.tasks for each in (*task.inlets, *task.outlets) if isinstance(each, Asset))


def _watchers(awaited: BaseAsset) -> Iterator[Watcher]:
    for asset in awaited.assets():
        for watcher in asset.watchers:
            class_name, arguments = watcher.trigger.serialize()
            yield Watcher(*asset.identity, (class_name, encode(arguments)))


def _priority(task: BaseOperator) -> dict[str, Any]:
    if isinstance(task.weight_rule, WeightRule):
        return {"priority_weight": int(task.priority_weight), "weight_rule": task.weight_rule.value}
    names = {"dag_id": task.dag_id, "task_id": task.task_id, "map_index": -1, "try_number": 0}
    weight = task.weight_rule.get_weight(SimpleNamespace(task=task, max_tries=task.retries, **names))
    return {"priority_weight": int(weight), "weight_rule": "absolute"}


def _calls_back_on(dag: DAG) -> Iterator[Any]:
    for state, callback in (("success", dag.on_success_callback), ("failed", dag.on_failure_callback)):
        if callback or listeners.hooks(f"on_dag_run_{state}"):
            yield state
    if dag.sla_miss_callback:
        yield "sla_miss"


def _batches(timetable: Any) -> bool:
    """Airflow 3 gives each event a run of its own, unless the DAG asks otherwise or needs several at once."""
    condition = timetable.asset_condition.condition
    needs_several = not all(condition.is_met({key}) for key in condition.all_keys())
    return settings.DIALECT == 2 or needs_several or bool(timetable.batch_asset_events)


def _doc(dag: DAG) -> str | None:
    """It may name a file beside the DAG's."""
    if isinstance(dag.doc_md, str) and dag.doc_md.endswith(".md"):
        with suppress(OSError, ValueError):
            return _text(Path(dag.fileloc).parent.joinpath(dag.doc_md).read_text("utf-8-sig", "replace"))
    return _text(dag.doc_md or None)


def shape_of(dag: DAG) -> str:
    return shape((task.task_id, task.downstream_task_ids, task.trigger_rule, task.expansion) for task in dag.tasks)


def describe(dag: DAG, *, read_clock: bool = False) -> DagSpec:
    """Raises if the DAG is not valid."""
    dag.timetable.validate()
    window = dag.time_restriction
    schedule = schedule_spec(dag.timetable)
    if dag.catchup and window.earliest is None and schedule.kind != "never" and settings.DIALECT == 3:
        raise ValueError(f"DAG {dag.dag_id!r} has catchup=True, so it needs a start_date.")
    assets: BaseAsset | None = getattr(dag.timetable, "asset_condition", None)
    spec = DagSpec(
        dag_id=dag.dag_id,
        tasks=tuple(_task(task) for task in dag.tasks),
        schedule=schedule,
        earliest=_utc(window.earliest),
        latest=_utc(window.latest),
        catchup=bool(dag.catchup),
        reads_clock=read_clock,
        max_active_runs=min(int(dag.max_active_runs), dag.timetable.active_runs_limit or int(dag.max_active_runs)),
        max_active_tasks=int(dag.max_active_tasks),
        parallelism=conf.obeyed("core", "parallelism"),
        paused_at_first=bool(dag.is_paused_upon_creation),
        display_name=None if dag.dag_display_name == dag.dag_id else _text(dag.dag_display_name),
        description=_text(dag.description),
        tags=tuple(sorted(printable(str(tag)) for tag in dag.tags)),
        owners=tuple(sorted({printable(str(task.owner)) for task in dag.tasks})),
        params={name: _param(dag, name, scheduled=bool(schedule.kind != "never" or assets)) for name in dag.params},
        timeout=_seconds(dag.dagrun_timeout),
        fail_fast=bool(dag.fail_fast),
        pause_after_failures=int(dag.max_consecutive_failed_dag_runs),
        calls_back_on=tuple(_calls_back_on(dag)),
        deadlines=tuple(each.describe() for each in as_list(dag.deadline)),
        assets=assets.condition if assets else None,
        named_assets=tuple(sorted({each.identity for each in _named_assets(dag, assets)})),
        outlets=tuple(sorted({key for task in dag.tasks for key in _outlets(task)})),
        renders_natively=bool(dag.render_template_as_native_obj),
        doc=_doc(dag),
        assets_role=getattr(dag.timetable, "assets_role", "trigger"),
        watchers=tuple(_watchers(assets)) if assets else (),
        batches_events=bool(assets) and _batches(dag.timetable),
        warnings=tuple(_warnings(dag)),
    )
    Graph(spec)
    return spec
