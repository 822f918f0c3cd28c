from __future__ import annotations

import time
from typing import Any, TypeVar

import msgspec
from django.conf import settings
from django.db import transaction

from apps.dags.selectors import Version
from apps.jobs.models import Errand, Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from dagyard.errors import InvalidError
from dagyard_core import wire

T = TypeVar("T")


def errand_run(about: Version | Project, op: str, reply: type[T], **body: Any) -> T:
    """Give an order in the active deployment, or to a process that has a DAG, and wait. Not inside a transaction."""
    project, version_pk = (about, None) if isinstance(about, Project) else (about.project, about.pk)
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
