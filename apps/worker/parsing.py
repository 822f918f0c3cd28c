"""The jobs that parse a deployment's files. Each file gets a process of its own, so one can harm no other."""

from __future__ import annotations

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from django.conf import settings
from django.db import connection
from django.utils import timezone

from apps.dags.recording import FileReport, deployment_activate, files_record
from apps.deployments.models import Deployment
from apps.deployments.services import active_deployment
from apps.projects.models import Project
from apps.worker.questions import ProjectQuestions
from apps.worker.sandboxes import Sandboxes, carry
from apps.worker.validation import check_spec
from dagyard import db
from dagyard_core.wire import Discovered, Parsed, Problem
from dagyard_sandbox.errors import ProcessError, ProcessTimeoutError, SandboxError
from dagyard_sandbox.sandbox import Sandbox
from dagyard_sandbox.session import Session

log = logging.getLogger(__name__)

_FILES_AT_ONCE = max(8, 2 * (os.cpu_count() or 1))


def build(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    deployment = Deployment.objects.get(pk=deployment_pk)
    if deployment.status != Deployment.Status.BUILDING:
        return
    deployment.project = project
    try:
        _build(sandboxes, deployment)
        return
    except (SandboxError, ProcessError) as error:
        failure = (
            f"The sandbox failed: {error}." if isinstance(error, SandboxError) else f"The search for DAG files {error}."
        )
    except db.PASSING_ERRORS:
        raise
    except Exception:  # It would fail the same way again, and stay "building" for ever.
        log.exception("Deployment %s of project %s could not be recorded.", deployment.number, project.pk)
        failure = "Its DAGs could not be recorded. The server's output has the cause."
    Deployment.objects.filter(pk=deployment.pk).update(status=Deployment.Status.FAILED, failure=failure)


def _build(sandboxes: Sandboxes, deployment: Deployment) -> None:
    # Before the parse, since a file may read at import what a task wrote.
    if (previous := active_deployment()) and previous.number < deployment.number:
        _carry(previous, deployment)
    with sandboxes.use(deployment) as sandbox:
        with Session(ProjectQuestions(deployment.project)) as session:
            session.fork(sandbox)
            files = session.order("discover", Discovered, settings.IMPORT_TIMEOUT).files
        reports = _parse_all(sandbox, deployment.project, files)
    deployment_activate(deployment=deployment, reports=reports)
    sandboxes.tidy(deployed=deployment.project_id)


def reparse(sandboxes: Sandboxes, project: Project, _: int) -> None:
    if not (deployment := active_deployment()):
        return
    deployment.project = project
    reports = {}
    if files := list(deployment.files.filter(reparse_at__lte=timezone.now()).values_list("path", flat=True)):
        with sandboxes.use(deployment) as sandbox:
            reports = _parse_all(sandbox, project, files)
    files_record(deployment=deployment, reports=reports)


def carry_forward(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    if (active := active_deployment()) and active.pk != deployment_pk:
        _carry(Deployment.objects.get(pk=deployment_pk), active)


def _carry(old: Deployment, new: Deployment) -> None:
    """Tasks control the old copy, and whatever they did to it must not stop the project from deploying."""
    try:
        carry(old, new)
    except SandboxError as error:
        warning = f"Not all that tasks wrote under /opt/airflow in deployment {old.number} was carried over: {error}"
        new.warnings = list(dict.fromkeys([*new.warnings, warning.replace("\0", "")]))
        new.save(update_fields=["warnings"])


def _parse_all(sandbox: Sandbox, project: Project, files: list[str]) -> dict[str, FileReport]:
    connection.close()
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        reports = dict(zip(files, pool.map(lambda file: _parse(sandbox, project, file), files), strict=True))
    if not sandbox.alive:
        raise SandboxError("it ended while the files were being parsed")
    return reports


def _parse(sandbox: Sandbox, project: Project, file: str) -> FileReport:
    questions = ProjectQuestions(project)
    try:
        with Session(questions) as session:
            session.fork(sandbox)
            parsed = session.order("parse", Parsed, settings.IMPORT_TIMEOUT, file=file)
        for spec in parsed.dags:
            check_spec(spec)
    except ProcessError as error:
        parsed = Parsed(
            problem=Problem(f"Importing the file {error}."), volatile=isinstance(error, ProcessTimeoutError)
        )
    if problem := parsed.problem:
        message, trace = (
            questions.masker.mask(text).replace("\0", "")[:50_000] for text in (problem.message, problem.trace)
        )
        parsed = replace(parsed, dags=(), problem=Problem(message or "The import failed.", problem.line, trace))
    return FileReport(replace(parsed, volatile=parsed.volatile or questions.has_effects), questions.reads)
