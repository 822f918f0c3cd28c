"""Asking a DAG's own code something, outside any task."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection

from apps.dags.selectors import Version, version_get
from apps.deployments.services import active_deployment
from apps.jobs.models import Errand
from apps.projects.models import Project
from apps.worker.questions import ProjectQuestions
from apps.worker.sandboxes import Sandboxes, load
from dagyard_sandbox.errors import ProcessError
from dagyard_sandbox.session import Session


@contextmanager
def imported(sandboxes: Sandboxes, version: Version, questions: ProjectQuestions) -> Iterator[Session]:
    """A session with a process that has the DAG. Raises ProcessError if its file does not load."""
    with sandboxes.use(version.deployment) as sandbox, Session(questions) as session:
        connection.close()
        questions.masker.add(sandbox.secrets)
        if problem := load(session, sandbox, version).problem:
            raise ProcessError(f"could not import {version.file} ({problem.message})")
        yield session


@contextmanager
def _bare(sandboxes: Sandboxes, questions: ProjectQuestions) -> Iterator[Session]:
    deployment = active_deployment()
    assert deployment
    with sandboxes.use(deployment) as sandbox, Session(questions) as session:
        connection.close()
        questions.masker.add(sandbox.secrets)
        session.fork(sandbox)
        yield session


def run(sandboxes: Sandboxes, project: Project, errand_pk: int) -> None:
    waiting, questions = Errand.objects.filter(pk=errand_pk), ProjectQuestions(project)
    if not (errand := waiting.first()):
        return
    order = json.loads(errand.order)
    try:
        version = version_get(errand.version_id) if errand.version_id else None
        with imported(sandboxes, version, questions) if version else _bare(sandboxes, questions) as session:
            reply = session.order(order["op"], object, settings.IMPORT_TIMEOUT, **order["body"])
        waiting.update(reply=json.dumps(questions.masker.mask_value(reply)))
    except ProcessError as error:
        waiting.update(failure=questions.masker.mask(f"The process that was asked {error}.").replace("\0", ""))
