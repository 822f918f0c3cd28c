"""The jobs that build a deployment and parse its files."""

from __future__ import annotations

import errno
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from django.db import connection, transaction
from django.utils import timezone

from apps.alerts.occurrences import Happened, note
from apps.dags import reuse
from apps.dags.recording import deployment_activate, files_record
from apps.dags.reports import FileReport, check_syntax, discover, parse_all, read_container_files
from apps.deployments import layout, trees
from apps.deployments.models import Build, Deployment
from apps.deployments.services import active_deployment
from apps.environments.recipe import Survey
from apps.environments.workshop import BuildError
from apps.projects.models import Project
from apps.vault.services import ENVIRONMENT
from apps.worker import environments
from apps.worker.loop import OUTAGES
from apps.worker.questions import ProjectQuestions
from apps.worker.sandboxes import Sandboxes, carry
from dagyard.errors import InvalidError
from dagyard.storage import is_disk_full
from dagyard_core.wire import ContainerSetup
from dagyard_sandbox.errors import ProcessError, ProcessLostError, SandboxError
from dagyard_sandbox.sandbox import Sandbox

log = logging.getLogger(__name__)


def build(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    deployment = Deployment.objects.get(pk=deployment_pk)
    if deployment.status != Deployment.Status.BUILDING:
        return None
    deployment.project, is_rollback = project, bool(deployment.built_with)
    try:
        found = None if is_rollback else _prepare(sandboxes, deployment)
        with suppress(SandboxError, ProcessLostError):  # Something else may have killed it, so it gets a second try.
            return _build(sandboxes, deployment, found)
        return _build(sandboxes, deployment, found)
    except InvalidError as error:
        failure = str(error).replace("\0", "")
    except (SandboxError, ProcessError) as error:
        if isinstance(error, SandboxError) and _is_an_outage(error):
            raise
        failure = (
            f"The sandbox failed: {error}." if isinstance(error, SandboxError) else f"The search for DAG files {error}."
        )
    except OUTAGES:
        raise
    except Exception as error:  # It would fail the same way again, and stay "building" for ever.
        if is_disk_full(error):
            raise
        log.exception("Deployment %s of project %s could not be recorded.", deployment.number, project.pk)
        failure = "Its DAGs could not be recorded. The server's output has the cause."
    status = Deployment.Status.SUPERSEDED if is_rollback else Deployment.Status.FAILED
    with transaction.atomic():
        Deployment.objects.filter(pk=deployment.pk).update(status=status, failure=failure)
        note([Happened(project.pk, "deployment", ("deployment_failed",), failure, subject=deployment.pk)])
    return None


def _is_an_outage(error: SandboxError) -> bool:
    """Of a full disk, a sandbox that could not start has left only its last words."""
    return isinstance(error.__cause__, OUTAGES) or os.strerror(errno.ENOSPC) in str(error)


def _prepare(sandboxes: Sandboxes, deployment: Deployment) -> Survey:
    try:
        return environments.prepare(deployment)
    except BuildError:
        with sandboxes.use(deployment) as sandbox:  # The files may name the Python or the program that was missing.
            _note_container_files(sandbox, deployment, [])
        sandboxes.discard(deployment)
        raise


def _build(sandboxes: Sandboxes, deployment: Deployment, found: Survey | None) -> None:
    previous, changes, known = active_deployment(), {}, {}
    with ThreadPoolExecutor(1) as beside:
        if previous:
            # Before the parse, since a file may read at import what a task wrote.
            carried = beside.submit(_carry, previous, deployment) if previous.turn < deployment.turn else None
            changes = layout.changes(*(trees.fetch(each.archive, each.digest) for each in (previous, deployment)))
            Build.objects.filter(deployment=deployment).update(base=previous, file_changes=changes)
            known = reuse.reusable(previous, deployment, changes)
        with sandboxes.use(deployment, deployment.project.environment_revision) as sandbox:
            if found:
                _note_container_files(sandbox, deployment, found.files)
            if previous and carried:
                _warn(deployment, carried.result())
            reports = _parse_changed(sandbox, deployment.project, known)
            if deployment.is_strict and found:
                reports |= check_syntax(
                    sandbox, [path for path in changes if path.endswith(".py") and changes[path] != "removed"]
                )
    deployment_activate(deployment=deployment, reports=reports, changes=changes)
    sandboxes.tidy(deployed=deployment.project_id)


def _parse_changed(sandbox: Sandbox, project: Project, known: dict[str, FileReport]) -> dict[str, FileReport]:
    paths = {file: report.parsed.footprint.paths for file, report in known.items() if report.parsed.footprint}
    discovered = discover(sandbox, {path for each in paths.values() for path in each})
    written = set(discovered.written)
    kept = {file: known[file] for file in discovered.files if file in known and written.isdisjoint(paths[file])}
    return kept | _parse_all(sandbox, project, [file for file in discovered.files if file not in kept])


def _note_container_files(sandbox: Sandbox, deployment: Deployment, requirements_files: list[str]) -> None:
    if (setup := read_container_files(sandbox, requirements_files)) != ContainerSetup():
        Build.objects.filter(deployment=deployment).update(container_setup=msgspec.to_builtins(setup))


def reparse(sandboxes: Sandboxes, project: Project, _: int) -> None:
    if not (deployment := active_deployment()):
        return
    deployment.project = project
    reports = {}
    if files := list(deployment.files.filter(reparse_at__lte=timezone.now()).values_list("path", flat=True)):
        with sandboxes.use(deployment, project.environment_revision) as sandbox:
            reports = _parse_all(sandbox, project, files)
    files_record(deployment=deployment, reports=reports)


def carry_forward(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    if (active := active_deployment()) and active.pk != deployment_pk:
        _warn(active, _carry(Deployment.objects.get(pk=deployment_pk), active))


def _carry(old: Deployment, new: Deployment) -> str | None:
    """Tasks control the old copy, and whatever they did to it must not stop the project from deploying."""
    try:
        carry(old, new)
    except SandboxError as error:
        return f"Not all that tasks wrote under /opt/airflow in deployment {old.number} was carried over: {error}"
    return None


def _warn(deployment: Deployment, warning: str | None) -> None:
    if warning:
        deployment.warnings = list(dict.fromkeys([*deployment.warnings, warning.replace("\0", "")]))
        deployment.save(update_fields=["warnings"])


def _parse_all(sandbox: Sandbox, project: Project, files: list[str]) -> dict[str, FileReport]:
    connection.close()
    reports = parse_all(sandbox, files, lambda: ProjectQuestions(project))
    for report in reports.values():
        report.reads[ENVIRONMENT] = project.environment_revision
    return reports
