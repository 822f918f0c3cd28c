"""Calling a task's or a DAG's callbacks, and plugins' listeners with them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from airflow import listeners, settings
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import DAG
from airflow.utils.context import Context
from airflow.utils.helpers import as_list
from airflow.utils.operator_helpers import make_kwargs_callable
from dagyard_core.states import TaskState
from dagyard_runner import loader

log = logging.getLogger("airflow.task")
# For a state, the task's argument and the listeners' function.
_OF_A_TASK: dict[TaskState | None, tuple[str, str]] = {
    TaskState.RUNNING: ("on_execute_callback", "running"),
    TaskState.SUCCESS: ("on_success_callback", "success"),
    TaskState.FAILED: ("on_failure_callback", "failed"),
    TaskState.UP_FOR_RETRY: ("on_retry_callback", "failed"),
    TaskState.SKIPPED: ("on_skipped_callback", "skipped"),
}


def _listening(event: str, before: TaskState | None = None) -> list[Any]:
    def as_callback(hook: Callable[..., Any]) -> Callable[[Context], Any]:
        return lambda context: make_kwargs_callable(hook)(
            previous_state=before,
            task_instance=context.get("ti"),
            dag_run=context["dag_run"],
            error=context.get("exception"),
            msg=context.get("reason", ""),
            session=None,
        )

    return [as_callback(hook) for hook in listeners.hooks(event)]


def of_task(task: BaseOperator, state: TaskState | None) -> list[Any]:
    if state not in _OF_A_TASK:
        return []
    argument, event = _OF_A_TASK[state]
    also = task.on_success_callback if state == TaskState.SKIPPED and settings.DIALECT == 2 else None
    before = TaskState.QUEUED if state == TaskState.RUNNING else TaskState.RUNNING
    return as_list(getattr(task, argument)) + as_list(also) + _listening(f"on_task_instance_{event}", before)


def of_dag(dag: DAG, state: str) -> list[Any]:
    own = dag.on_success_callback if state == "success" else dag.on_failure_callback
    return as_list(own) + _listening(f"on_dag_run_{state}")


def call(callbacks: list[Any], *arguments: Any) -> None:
    for callback in callbacks:
        try:
            callback(*arguments)
        except Exception as error:
            log.error("The callback %s failed:\n%s", getattr(callback, "__name__", callback), loader.trace(error))
