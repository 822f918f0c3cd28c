from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.http import Http404
from django.utils import timezone
from django_scopes import scope

from apps.accounts.models import User
from apps.deployments.archives import inner_path
from apps.deployments.models import Deployment
from apps.deployments.services import deployment_submit
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from apps.projects.walls import egress_of
from apps.repositories import ssh
from apps.repositories.models import Credentials, Repository
from dagyard.errors import ConflictError, InvalidError
from dagyard.reach import standing_of
from dagyard.signing import new_secret
from dagyard_core.git_address import GitAddress

_NO_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|[/.]$|/\.|\.lock($|/)")  # git-check-ref-format


def repository_of(project: Project) -> Repository | None:
    with scope(project=project):
        if found := Repository.objects.first():
            found.project = project
        return found


def repository_get(project: Project) -> Repository:
    if not (found := repository_of(project)):
        raise Http404("The project follows no git repository.")
    return found


def source_of(repository: Repository) -> Repository | None:
    """The one that has its address and credentials."""
    return repository_of(repository.project.parent) if repository.project.parent else repository


def checked_branch(branch: str) -> str:
    if _NO_BRANCH.search(branch := branch.removeprefix("refs/heads/")) or len(branch) > 250:
        raise InvalidError(f"“{branch[:100]}” cannot be the name of a branch.")
    return branch


def checked_address(project: Project, url: str) -> GitAddress:
    try:
        address = GitAddress.parse(url)
    except ValueError as error:
        raise InvalidError(f"The repository's URL is refused: {error}.") from None
    if standing_of(egress_of(project), address.host, address.port) != "allowed" and address.scheme == "http":
        raise InvalidError("Plain http:// is only for hosts in DAGYARD_EGRESS_ALLOW. Use https://.")
    return address


def _credentials(old: Credentials, address: GitAddress, is_same_host: bool, given: dict[str, Any]) -> Credentials:
    new = old if is_same_host else replace(old, user="", token="")  # A token is never sent to another host.
    if address.user and not address.is_ssh:
        is_a_name = address.password or given.get("token") or new.user == address.user  # Alone, it is a token.
        new = (
            replace(new, user=address.user, token=address.password or new.token)
            if is_a_name
            else replace(new, user="", token=address.user)
        )
    new = replace(new, **{name: text for name, text in given.items() if text is not None})
    if not (new.user + new.token + new.webhook_secret).isprintable():
        raise InvalidError("A user name, token or secret must be one line of text.")
    return new


def repository_set(
    *,
    project: Project,
    url: str,
    branch: str = "",
    subfolder: str = "",
    is_locked: bool | None = None,
    host_keys: str | None = None,
    **credentials: str | None,
) -> Repository:
    """What is None stays as it is."""
    if project.is_preview:
        raise ConflictError("A preview takes its repository from its project.")
    address, folder = checked_address(project, url), "/".join(inner_path(subfolder.replace("\\", "/").strip("/")).parts)
    with transaction.atomic():
        project.lock()
        if not (repository := repository_of(project)):
            private_key, public_key = ssh.new_key()
            repository = Repository(project=project, url=str(address), public_key=public_key)
            repository.credentials = Credentials(private_key, new_secret())
        is_same_host = GitAddress.parse(repository.url).origin == address.origin
        repository.credentials = _credentials(repository.credentials, address, is_same_host, credentials)
        if host_keys is not None and (is_same_host or host_keys.split() != repository.known_hosts.split()):
            repository.known_hosts = ssh.known_hosts(host_keys, address)
        elif not is_same_host:
            repository.known_hosts = ""
        place = str(address), checked_branch(branch), folder
        for preview in project.previews.order_by("pk"):
            if not repository.pk or repository.url != str(address):  # Its branch is not gone, but was never there.
                Repository._base_manager.filter(project=preview).update(commit=None, tree="")
            check_soon(preview)
        if place != (repository.url, repository.branch, repository.subfolder):
            repository.commit, repository.tree = None, ""
        repository.url, repository.branch, repository.subfolder = place
        repository.revision, repository.changed_at = repository.revision + 1, timezone.now()
        repository.error, repository.checked_at = "", None
        repository.save()
        if is_locked is not None:
            project.is_locked_to_git = is_locked
            project.save(update_fields=["is_locked_to_git"])
        check_soon(project)
    return repository


@transaction.atomic
def repository_remove(*, project: Project) -> None:
    """What was deployed from it stays."""
    project.lock()
    repository_get(project).delete()
    project.is_locked_to_git = False
    project.save(update_fields=["is_locked_to_git"])
    check_soon(project)


def check_soon(project: Project, after_seconds: float = 0) -> None:
    job_request(project_id=project.pk, kind=Job.Kind.SYNC, subject=project.pk, after_seconds=after_seconds)


@transaction.atomic
def sync_now(*, project: Project, author: User) -> Deployment:
    """Deploys the branch even if it has not changed."""
    repository = repository_get(project)
    deployment = deployment_submit(Deployment(project=project, author=author, origin=origin_of(repository)), None)
    check_soon(project)
    return deployment


def origin_of(repository: Repository) -> str:
    return f"git, {repository.branch}" if repository.branch else "git"


@transaction.atomic
def webhook_called(repository: Repository) -> None:
    Repository.objects.filter(pk=repository.pk).update(called_at=timezone.now())
    for project in (repository.project, *repository.project.previews.order_by("pk")):
        check_soon(project)
