"""@dag, @task and @task_group."""

from __future__ import annotations

import functools
from typing import Any

from airflow.decorators.base import DecoratedOperator, task_decorator_factory
from airflow.decorators.task_group import task_group
from airflow.exceptions import AirflowException
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import dag
from airflow.operators.bash import BashOperator
from airflow.operators.python import BranchPythonOperator, CallsPython, PythonOperator, ShortCircuitOperator

__all__ = ["dag", "task", "task_group"]


class _PythonDecoratedOperator(PythonOperator):
    custom_operator_name = "@task"


class _BranchPythonDecoratedOperator(BranchPythonOperator):
    custom_operator_name = "@task.branch"


class _ShortCircuitDecoratedOperator(ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"


class _BashDecoratedOperator(CallsPython, BashOperator):
    custom_operator_name = "@task.bash"
    template_fields = (*DecoratedOperator.template_fields, *BashOperator.template_fields)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command=None, **kwargs)

    def execute(self, context: Any) -> Any:
        command = self.call(self.determine_kwargs(context))
        if not isinstance(command, str) or not command.strip():
            raise AirflowException(f"A @task.bash function must return a command, not {command!r}.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


def _decorator(operator: type[BaseOperator]) -> Any:
    return staticmethod(functools.partial(task_decorator_factory, decorated_operator_class=operator))


class _Task:
    python = __call__ = _decorator(_PythonDecoratedOperator)
    branch = _decorator(_BranchPythonDecoratedOperator)
    short_circuit = _decorator(_ShortCircuitDecoratedOperator)
    bash = _decorator(_BashDecoratedOperator)


task: Any = _Task()
