"""A task's leaving its process to wait for a trigger, and its coming back."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from typing import Any

from airflow.exceptions import TaskAwaitingInput, TaskDeferralError, TaskDeferralTimeout, TaskDeferred
from airflow.models.baseoperator import BaseOperator
from airflow.models.taskinstance import TaskInstance
from airflow.serialization.tagged import decode, encode
from airflow.triggers.temporal import DateTimeTrigger
from airflow.utils import timezone
from dagyard_core import wire

WAITER = "__task_instance__"  # Among a trigger's arguments.


def time_left(ti: TaskInstance) -> timedelta | None:
    """Of its execution_timeout, which counts the time that it was deferred."""
    limit = ti.task.execution_timeout
    return limit - (timezone.utcnow() - ti.start_date) if limit and ti.start_date else None


def _soonest(waits: list[float]) -> float | None:
    return max(0, min(*waits, wire.LONGEST_WAIT)) if waits else None


def deferred(ti: TaskInstance, request: TaskDeferred) -> wire.Outcome:
    waits = [limit.total_seconds() for limit in (request.timeout, time_left(ti)) if limit is not None]
    trigger, event = None, None
    if isinstance(request, TaskAwaitingInput):
        deferral = wire.Deferral(request.method_name, encode(request.kwargs or {}))
        return wire.Outcome(
            "awaiting_input", wait_seconds=_soonest(waits), deferral=deferral, question=request.question
        )
    if type(request.trigger).run is DateTimeTrigger.run:
        moment = request.trigger.moment
        waits.append((moment - timezone.utcnow()).total_seconds())
        event = encode(moment) if min(waits) == waits[-1] else None
    else:
        class_name, arguments = request.trigger.serialize()
        trigger = class_name, encode({**arguments, WAITER: ti.key._asdict()})
    print(f"Deferred, to wait for a {type(request.trigger).__name__}.")
    deferral = wire.Deferral(request.method_name, encode(request.kwargs or {}), trigger, event)
    return wire.Outcome("deferred", wait_seconds=_soonest(waits), deferral=deferral)


def resume(task: BaseOperator, context: Any, deferral: wire.Deferral) -> Any:
    if deferral.method == TaskAwaitingInput.REPLAY:
        ti, asked = context["ti"], decode(deferral.kwargs)
        ti.answers = [*asked["answers"], [asked["key"], deferral.event and decode(deferral.event)]]
        ti.answers_to_replay = list(ti.answers)
        return task.execute(context=context)
    if deferral.event is not None:
        return task.resume_execution(
            deferral.method, decode(deferral.kwargs) | {"event": decode(deferral.event)}, context
        )
    error = TaskDeferralError(deferral.error) if deferral.error else TaskDeferralTimeout("The trigger timed out.")
    return task.resume_execution("__fail__", {"error": error}, context)


def wait_here(request: TaskDeferred) -> wire.Deferral:
    """In a test, which has no row to wait as."""
    import asyncio

    if isinstance(request, TaskAwaitingInput):
        raise TaskDeferralError("A task that waits for a person cannot be tested.")
    deferral = wire.Deferral(request.method_name, encode(request.kwargs or {}))
    print(f"Waiting for a {type(request.trigger).__name__}.")
    seconds = None if request.timeout is None else request.timeout.total_seconds()
    try:
        event = asyncio.run(asyncio.wait_for(anext(request.trigger.run()), seconds))
    except asyncio.TimeoutError:
        return deferral
    return replace(deferral, event=encode(event.payload))
