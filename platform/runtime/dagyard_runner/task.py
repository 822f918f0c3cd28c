"""One try of one task, from rendering its templates to its callbacks."""

from __future__ import annotations

import json
import math
import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import Any

from airflow import settings
from airflow.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
    TaskDeferred,
)
from airflow.models.baseoperator import BaseOperator
from airflow.models.dag import DAG
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance, length_of
from airflow.models.xcom import XCOM_RETURN_KEY
from airflow.serialization.tagged import encode
from airflow.utils import timezone
from airflow.utils.context import Context, build_context, context_variables, params_of, set_current_context
from airflow.utils.timeout import timeout
from dagyard_core import wire
from dagyard_core.retries import state_after_failure
from dagyard_core.states import TaskState
from dagyard_runner import callbacks, deferral, host, lateness, loader, relay, signposts
from dagyard_runner.libraries import Mark

# A larger result is sent ahead, so that it does not hold up the transaction that records many results at once.
_SMALL_RESULT = 32_000


def run_task(dag: DAG, job: dict[str, Any]) -> None:
    if job["task_id"] not in dag.task_dict:
        print(f"The DAG no longer has the task {job['task_id']!r}.")
        return host.done(wire.Outcome("removed"))
    mark = Mark()
    relay.open_on_demand()
    ti, context = _enter(dag.task_dict[job["task_id"]], job)
    outcome = _attempt(ti, context, job.get("deferral") and wire.Deferral(**job["deferral"]))
    ti.end_date = timezone.utcnow()
    ti.state = TaskState(outcome.state)
    if outcome.state == "failed" and not outcome.final:
        ti.state = state_after_failure(try_number=ti.try_number, max_tries=ti.max_tries)
    if (
        isinstance(context.get("exception"), AirflowTaskTerminated)
        and (given := ti.current_state()) != TaskState.RUNNING
    ):
        ti.state = TaskState.UP_FOR_RETRY if given == TaskState.RESTARTING else given  # It was cleared, or marked.
    following = callbacks.of_task(ti.task, ti.state)
    links, label = signposts.links(ti), signposts.label(ti, context)
    # The outcome goes first, so that nothing a callback does can change it.
    host.done(
        replace(
            outcome,
            callbacks_follow=bool(following),
            links=links,
            label=label,
            libraries=mark.since(),
            **signposts.usage(),
        )
    )
    if following:
        callbacks.call(following, context)
        host.done(None)
    return None


def run_callbacks(dag: DAG, job: dict[str, Any], state: str, reason: str, of_dag: bool) -> None:
    """For a run that has ended or is late, or for a task whose own process could not call them."""
    if state == "sla_miss":
        return lateness.call_for_slas(dag, DagRun(dag=dag, **job["run"]), json.loads(reason))
    if state == "deadline":
        return lateness.call_for_deadline(dag, job["run"], **json.loads(reason))
    if task := dag.task_dict.get(job["task_id"]):
        _, context = _enter(task, job | ({} if of_dag else {"state": state}))
    else:
        context = Context(dag=dag, dag_run=DagRun(dag=dag, **job["run"]), run_id=job["run"]["run_id"])
    if of_dag:
        context["reason"] = reason
        callbacks.call(callbacks.of_dag(dag, state), context)
    elif task:
        context["exception"] = AirflowException(reason)
        callbacks.call(callbacks.of_task(task, TaskState(state)), context)
    return None


def _enter(task: BaseOperator, job: dict[str, Any]) -> tuple[TaskInstance, Context]:
    ti = TaskInstance.from_row(job).attach(task)
    if test := job.get("test"):
        ti.test_mode, ti.test_params = True, test["params"]
    context = build_context(ti)
    set_current_context(context)
    os.environ.update(context_variables(context))
    return ti, context


def _attempt(ti: TaskInstance, context: Context, resuming: wire.Deferral | None) -> wire.Outcome:
    try:
        while True:
            try:
                return _execute(ti, context, resuming)
            except TaskDeferred as request:
                if not ti.test_mode:
                    return deferral.deferred(ti, request)
                resuming = deferral.wait_here(request)
    except AirflowSkipException as skip:
        print(f"Skipped: {skip}")
        return wire.Outcome("skipped")
    except AirflowRescheduleException as reschedule:
        wait = (reschedule.reschedule_date - timezone.utcnow()).total_seconds()
        return wire.Outcome("up_for_reschedule", wait_seconds=max(0, wait))
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code and settings.DIALECT == 2:
            return wire.Outcome("success")
        print(loader.trace(error), end="")
        if isinstance(error, ModuleNotFoundError):
            print(loader.summary(error))
        context["exception"] = error
        final = isinstance(error, AirflowFailException | AirflowSensorTimeout)
        failure = wire.Outcome("failed", error=loader.summary(error), final=final)
        return _by_policy(ti, context, failure) if ti.task.retry_policy and not final else failure


def _by_policy(ti: TaskInstance, context: Context, failure: wire.Outcome) -> wire.Outcome:
    from airflow.retry_policy import RetryAction, consult

    tries = {"try_number": ti.try_number, "max_tries": ti.max_tries}
    decision = consult(ti.task.retry_policy, exception=context["exception"], context=context, **tries)
    print(f"Retry policy: {decision.action.value}. {decision.reason or ''}")
    delay = ti.task.retry_delay if decision.retry_delay is None else decision.retry_delay
    if decision.action == RetryAction.RESCHEDULE:
        assert ti.start_date
        in_time = timezone.utcnow() - ti.start_date < (decision.reschedule_timeout or timedelta.max)
        if in_time and ti.reschedules < (decision.max_reschedules or math.inf):
            return wire.Outcome("up_for_reschedule", wait_seconds=delay.total_seconds())
    if decision.action == RetryAction.RETRY and decision.retry_delay is not None:
        return replace(failure, wait_seconds=delay.total_seconds())
    return replace(failure, final=decision.action == RetryAction.FAIL)


def _execute(ti: TaskInstance, context: Context, resuming: wire.Deferral | None) -> wire.Outcome:
    params_of(ti).validate(but=ti.task.unchecked_params())
    task = ti.task = context["task"] = ti.task.prepare(context)
    signposts.tell_rendered(task)
    task.pre_execute(context=context)
    callbacks.call([] if resuming else callbacks.of_task(task, TaskState.RUNNING), context)
    with _interruptible(task, deferral.time_left(ti) if resuming else task.execution_timeout):
        result = deferral.resume(task, context, resuming) if resuming else task.execute(context=context)
    outcome = _success(ti, task, result)
    task.post_execute(context=context, result=result)
    if ti.repeat:
        outcome = replace(outcome, repeat=ti.repeat)
    if task.outlets:
        outcome = replace(outcome, updates=context["outlet_events"].updates())
        wire.encode({"extras": outcome.updates})  # One that is not JSON fails the task here, with its traceback.
    return outcome


def _success(ti: TaskInstance, task: BaseOperator, result: Any) -> wire.Outcome:
    skips = sorted(ti.skips) or None
    # In Airflow 3 a task ends at the moment it skips others, before it can return.
    if result is None or not task.do_xcom_push or (skips and settings.DIALECT == 3):
        return wire.Outcome("success", skips=skips, length=ti.result_length)
    if task.multiple_outputs:
        if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
            raise AirflowException("With multiple_outputs, a task must return a dict whose keys are text.")
        for key, each in result.items():
            ti.xcom_push(key, each)
    value = encode(result)
    if len(value) > _SMALL_RESULT:
        host.ask("xcom_push", key=XCOM_RETURN_KEY, value=value)
    length = length_of(result)
    return wire.Outcome("success", value=value if len(value) <= _SMALL_RESULT else None, length=length, skips=skips)


@contextmanager
def _interruptible(task: BaseOperator, limit: timedelta | None) -> Iterator[None]:
    def terminate(*_: object) -> None:
        raise AirflowTaskTerminated("The task was stopped.")

    def spare_the_child() -> None:  # A pool ends its workers with SIGTERM, and waits for them to die.
        if signal.getsignal(signal.SIGTERM) is terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, terminate)
    os.register_at_fork(after_in_child=spare_the_child)
    try:
        message = f"The task ran past its execution_timeout of {task.execution_timeout}."
        with timeout(max(limit.total_seconds(), 1e-6), message) if limit else nullcontext():
            yield
    except (AirflowTaskTimeout, AirflowTaskTerminated):
        task.on_kill()
        raise
