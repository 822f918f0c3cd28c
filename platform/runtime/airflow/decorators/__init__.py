"""@dag, @task and @task_group."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from airflow.decorators.base import DecoratedOperator, TaskDecorator, _TaskDecorator, task_decorator_factory
from airflow.decorators.task_group import task_group
from airflow.exceptions import AirflowException, AirflowSkipException
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import dag
from airflow.operators import isolated
from airflow.operators.bash import BashOperator
from airflow.operators.python import BranchPythonOperator, CallsPython, PythonOperator, ShortCircuitOperator
from airflow.providers_manager import ProvidersManager
from airflow.sensors.python import PythonSensor
from airflow.utils.module_loading import import_string

__all__ = ["_TaskDecorator", "dag", "result", "setup", "task", "task_group", "teardown"]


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


class _SensorDecoratedOperator(PythonSensor):
    custom_operator_name = "@task.sensor"


def _skipping(when: bool) -> Any:
    def condition_on(condition: Callable[[Any], bool], skip_message: str | None = None) -> Any:
        def decorate(decorated: TaskDecorator) -> TaskDecorator:
            def check(context: Any) -> None:
                if earlier := decorated.kwargs.get("pre_execute"):
                    earlier(context)
                if bool(condition(context)) == when:
                    raise AirflowSkipException(skip_message or f"Its condition is {when}.")

            return decorated.override(pre_execute=check)

        return decorate

    return staticmethod(condition_on)


def _decorator(operator: type[BaseOperator]) -> Any:
    return staticmethod(functools.partial(task_decorator_factory, decorated_operator_class=operator))


class _Task:
    python = __call__ = _decorator(_PythonDecoratedOperator)
    branch = _decorator(_BranchPythonDecoratedOperator)
    short_circuit = _decorator(_ShortCircuitDecoratedOperator)
    bash = _decorator(_BashDecoratedOperator)
    sensor = _decorator(_SensorDecoratedOperator)
    virtualenv = _decorator(isolated.PythonVirtualenvOperator)
    external_python = _decorator(isolated.ExternalPythonOperator)
    branch_virtualenv = _decorator(isolated.BranchPythonVirtualenvOperator)
    branch_external_python = _decorator(isolated.BranchExternalPythonOperator)
    run_if, skip_if = _skipping(when=False), _skipping(when=True)

    def __getattr__(self, name: str) -> Any:
        """Those of providers, such as @task.docker."""
        if name.startswith("_") or not (path := ProvidersManager().taskflow_decorators.get(name)):
            raise AttributeError(f"There is no @task.{name}. If a provider has it, add that to requirements.txt.")
        return import_string(path)


task: Any = _Task()


def _as_task(function: Any) -> TaskDecorator:
    made: TaskDecorator = function.override() if isinstance(function, TaskDecorator) else task(function)
    return made


def setup(function: Any) -> TaskDecorator:
    made = _as_task(function)
    made.is_setup = True
    return made


def teardown(function: Any = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    if function is None:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    made = _as_task(function)
    made.is_teardown, made.on_failure_fail_dagrun = True, on_failure_fail_dagrun
    return made


def result(decorated: TaskDecorator) -> TaskDecorator:
    """Names the task whose value is the DAG's result, which is read here as any XCom is."""
    return decorated


python_task = task.python
