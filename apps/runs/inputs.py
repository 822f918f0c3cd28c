"""Tasks that wait for a person's answer. Like deferred ones, they are only rows until it comes."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.accounts.models import User
from apps.projects.models import Project
from apps.runs import deferrals
from apps.runs.models import InputRequest, TaskInstance
from apps.runs.params import check_params
from dagyard.errors import ConflictError, ForbiddenError, InvalidError
from dagyard_core.states import TaskState
from dagyard_core.wire import Question


def request_store(instance_pk: int, project: Project, question: Question) -> None:
    fields = {"question": msgspec.to_builtins(question), "created_at": timezone.now(), "answer": None}
    InputRequest.objects.update_or_create(project=project, instance_id=instance_pk, defaults=fields)


def question_of(request: InputRequest) -> Question:
    return msgspec.convert(request.question, Question)


def answer_store(instance_pk: int, chosen: list[str], params: dict[str, Any], user: User | None) -> dict[str, Any]:
    """With no user, the defaults were taken when the time ran out."""
    answer = {
        "chosen_options": chosen,
        "params_input": params,
        "responded_at": timezone.now().isoformat(),
        "responded_by_user": user and {"id": str(user.pk), "name": user.email},
    }
    InputRequest.objects.filter(instance=instance_pk).update(answer=answer)
    return answer


@transaction.atomic
def request_answer(
    *,
    project: Project,
    instance: TaskInstance,
    user: User,
    chosen: list[str],
    params: dict[str, Any],
    asked_at: datetime | None = None,
) -> dict[str, Any]:
    """`asked_at` keeps an answer to one question from being taken for the task's next."""
    instance = TaskInstance.objects.select_for_update(no_key=True).get(pk=instance.pk)
    request = InputRequest.objects.filter(instance=instance).first()
    if not (request and instance.deferral and instance.state == TaskState.AWAITING_INPUT):
        raise ConflictError(f"The task {instance} is not waiting for an answer. Someone may have given one already.")
    if asked_at and asked_at != request.created_at:
        raise ConflictError(f"The task {instance} has asked again since. Read its new question.")
    question = question_of(request)
    # Only addresses count. An id in a DAG is that of a user of some Airflow, and here would be someone else's.
    assigned = {text.lower() for each in question.assigned_users for text in each.values()}
    if assigned and user.email not in assigned:
        names = ", ".join(each.get("name", "") for each in question.assigned_users)
        raise ForbiddenError(f"Only these users may answer, named by their email addresses: {names}.")
    try:
        question.check_choice(chosen)
    except ValueError as error:
        raise InvalidError(str(error)) from None
    if unknown := params.keys() - question.params.keys():
        raise InvalidError(f"The task does not ask for {', '.join(sorted(unknown))}.")
    check_params(question.params, params)
    answer = answer_store(
        instance.pk, chosen, {name: each.default for name, each in question.params.items()} | params, user
    )
    # As text, or an object in the answer could pass for a tagged class.
    deferrals.fire(project, instance.pk, instance.deferral, event=json.dumps(json.dumps(answer)), error="")
    return answer
