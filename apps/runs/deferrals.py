"""Deferred tasks. One that waits for a time is only a row with a due time; the others' triggers run in a sandbox."""

from __future__ import annotations

from dataclasses import replace

import msgspec
from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.deployments.models import Deployment
from apps.jobs.services import wake
from apps.projects import keys
from apps.projects.models import Project
from apps.runs.logs import IN_A_ROW, LOG_CHARACTERS
from apps.runs.models import TaskInstance
from dagyard import db
from dagyard_core.states import TaskState
from dagyard_core.wire import Deferral

_WAITING = (TaskState.DEFERRED.value, TaskState.AWAITING_INPUT.value)


def seal(project: Project, deferral: Deferral) -> str:
    return keys.unwrap(project.wrapped_key).encrypt(msgspec.json.encode(deferral)).decode()


def unseal(project: Project, sealed: str) -> Deferral:
    return msgspec.json.decode(keys.unwrap(project.wrapped_key).decrypt(sealed), type=Deferral)


def awaiting_triggers(deployment: Deployment) -> QuerySet[TaskInstance]:
    """By the deployment that each was deferred in, whose code its trigger is."""
    return TaskInstance.objects.filter(state=TaskState.DEFERRED.value, trigger_deployment=deployment)


def fire(project: Project, instance_pk: int, sealed: str, *, event: str | None, error: str) -> None:
    """`sealed` fences this: the task may have been cleared and have deferred again since."""
    fired = seal(project, replace(unseal(project, sealed), event=event, error=error))
    waiting = TaskInstance.objects.filter(pk=instance_pk, state__in=_WAITING, deferral=sealed)
    waiting.update(state=TaskState.SCHEDULED.value, scheduled_at=Now(), due_at=None, deferral=fired)
    wake("dispatch")


def log_append(instance_pk: int, sealed: str, text: str) -> None:
    """Add what a trigger printed to the log of the try that waits for it."""
    text = text.replace("\0", "\\x00")[:IN_A_ROW]
    db.query(_APPEND, pk=instance_pk, sealed=sealed, text=text, most=LOG_CHARACTERS)


_APPEND = """
WITH waiting AS (
    UPDATE runs_taskinstance SET log_size = log_size + length(%(text)s::text)
    WHERE id = %(pk)s AND state = 'deferred' AND deferral = %(sealed)s AND log_size < %(most)s
    RETURNING project_id, id, try_number, log_size
)
INSERT INTO runs_logchunk (project_id, instance_id, try_number, "end", text) SELECT *, %(text)s FROM waiting
"""
