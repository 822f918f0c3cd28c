"""The job that looks at a project's branch, deploys it if it has changed, and comes back later."""

from __future__ import annotations

import functools
import os
import tempfile
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import IO

import msgspec
from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.alerts.occurrences import Happened, note
from apps.audit.services import Actor, audit
from apps.deployments import archives
from apps.deployments.models import Deployment
from apps.deployments.services import Tree, deployment_submit, tree_store
from apps.previews.services import preview_remove
from apps.projects.models import Project
from apps.repositories import services, ssh
from apps.repositories.models import Repository
from apps.worker import chores
from apps.worker.sandboxes import Sandboxes
from dagyard import config
from dagyard.errors import InvalidError
from dagyard_core.git_address import GitAddress
from dagyard_core.wire import Fetched
from dagyard_sandbox.jail import Mount, tenant_folder

_SECONDS = 300
_QUIET = timedelta(days=1)


def _waiting() -> QuerySet[Deployment]:
    """Those that someone asked for with “sync now”."""
    return Deployment.objects.filter(status=Deployment.Status.BUILDING, digest="").order_by("turn")


def sync(_sandboxes: Sandboxes, project: Project, _: int) -> None:
    repository = services.repository_of(project)
    if not repository or not (source := services.source_of(repository)):
        _waiting().update(status=Deployment.Status.FAILED, failure="The project no longer follows a repository.")
        return
    asked = list(_waiting())
    try:
        fetched, tree = _fetch(repository, source, known_tree="" if asked else repository.tree)
    except InvalidError as error:
        fetched, tree = Fetched(failure=str(error)), None
    with transaction.atomic():
        project.lock()
        is_current = Repository.objects.filter(pk=repository.pk, revision=repository.revision).exists()
        if is_current and (asked or not _waiting().exists()):  # Otherwise the job has been asked for again.
            _record(repository, fetched, tree, asked)
        is_quiet = source.called_at or timezone.now() - repository.changed_at > _QUIET
        services.check_soon(project, config.number("DAGYARD_GIT_POLL_SECONDS") * (10 if is_quiet else 1))
    if fetched.branch_is_missing and project.is_preview and repository.commit:
        preview_remove(project)


def _fetch(repository: Repository, source: Repository, known_tree: str) -> tuple[Fetched, Tree | None]:
    project, credentials = repository.project, source.credentials
    request = {
        "url": str(services.checked_address(source.project, source.url)),
        "branch": repository.branch,
        "folder": source.subfolder,
        "known_tree": known_tree,
        "known_hosts": source.known_hosts or repository.known_hosts,
        "most_bytes": archives.UNPACKED_BYTES,
        "most_files": archives.ENTRIES,
        **{name: getattr(credentials, name) for name in ("user", "token", "private_key")},
    }
    cache = Mount(tenant_folder(settings.DATA.environments / str(project.pk) / "git"), "/data", writable=True)
    with tempfile.TemporaryFile(dir=settings.DATA.root) as packed:
        fetched = chores.run(
            source.project, "git", Fetched, request, ("git", "openssh"), seconds=_SECONDS, mounts=[cache], output=packed
        )
        if fetched.failure or fetched.tree == known_tree:
            return fetched, None
        try:
            return fetched, tree_store(
                project, functools.partial(_unpack, packed, source.subfolder, fetched), unwrap=False
            )
        except InvalidError as error:
            return replace(fetched, failure=str(error)), None
        finally:
            connection.close()


def _unpack(packed: IO[bytes], subfolder: str, fetched: Fetched, into: Path) -> list[str]:
    (whole := into.with_name("whole")).mkdir()
    warnings = archives.unpack(packed, "The commit", whole)
    if not os.path.isdir(root := whole / subfolder) or root.resolve() != whole.resolve() / subfolder:
        raise InvalidError(f"The commit has no folder {subfolder}.")
    root.rename(into)
    return [*fetched.warnings, *warnings]


def _record(repository: Repository, fetched: Fetched, tree: Tree | None, asked: list[Deployment]) -> None:
    if bool(fetched.failure) != bool(repository.error) or not repository.checked_at:
        note([Happened(repository.project_id, "sync", ("deployment_failed",), fetched.failure)])
    repository.error, repository.checked_at = fetched.failure.replace("\0", ""), timezone.now()
    repository.commit = msgspec.to_builtins(fetched.commit) or repository.commit
    if fetched.known_hosts and not repository.known_hosts and repository.url:
        repository.known_hosts = ssh.known_hosts(fetched.known_hosts, GitAddress.parse(repository.url))
    asked = list(_waiting().filter(pk__in=[each.pk for each in asked]))
    if tree:
        repository.tree, repository.changed_at = fetched.tree.replace("\0", ""), timezone.now()
        for deployment in asked or [Deployment(project=repository.project)]:
            deployment.origin, deployment.commit = services.origin_of(repository), repository.commit
            deployment_submit(deployment, tree)
            audit(Actor("git"), repository.project, f"began deployment {deployment.number}", deployment.origin)
    else:
        _waiting().filter(pk__in=[each.pk for each in asked]).update(
            status=Deployment.Status.FAILED, failure=repository.error
        )
    repository.save(update_fields=["error", "checked_at", "commit", "known_hosts", "tree", "changed_at"])
