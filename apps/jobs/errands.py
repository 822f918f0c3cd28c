from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
from django.conf import settings
from django.db import transaction

from apps.dags.selectors import Version
from apps.jobs.models import Errand, Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from dagyard.errors import InvalidError, ThrottledError
from dagyard_core import wire

T = TypeVar("T")
_lock = threading.Lock()
_waiting: list[int] = []  # Their organizations.


def errand_run(about: Version | Project, op: str, reply: type[T], **body: Any) -> T:
    """Give an order in the active deployment, or to a process that has a DAG, and wait. Not inside a transaction."""
    project, version_pk = (about, None) if isinstance(about, Project) else (about.project, about.pk)
    with _turn(project):
        return _ask(project, version_pk, op, reply, body)


@contextmanager
def _turn(project: Project) -> Iterator[None]:
    """Each that waits holds one of the web process's eight threads."""
    if Project.objects.filter(pk=project.pk, is_halted=True).exists():
        raise InvalidError("The organization is suspended, so its code cannot be asked.")
    with _lock:
        if len(_waiting) >= 4 or _waiting.count(project.organization_id) >= 2:
            raise ThrottledError("Other requests are waiting for the sandbox. Try again in a moment.", 5)
        _waiting.append(project.organization_id)
    try:
        yield
    finally:
        with _lock:
            _waiting.remove(project.organization_id)


def _ask(project: Project, version_pk: int | None, op: str, reply: type[T], body: dict[str, Any]) -> T:
    with transaction.atomic(durable=True):
        order = wire.encode({"op": op, "body": body}).decode()
        errand = Errand.objects.create(project=project, version_id=version_pk, order=order)
        job_request(project_id=project.pk, kind=Job.Kind.ERRAND, subject=errand.pk)
    limit = time.monotonic() + 2 * settings.IMPORT_TIMEOUT
    try:
        while errand.reply is None:
            if errand.failure or time.monotonic() > limit:
                raise InvalidError(errand.failure or "No worker had time to ask the DAG's code. Try again.")
            time.sleep(0.03)
            errand.refresh_from_db()
        return msgspec.json.decode(errand.reply, type=reply)
    except msgspec.DecodeError as error:
        raise InvalidError(f"The DAG's code gave a malformed answer ({error}).") from None
    finally:
        errand.delete()
