from __future__ import annotations

from django.db import transaction
from django_scopes import scope

from apps.accounts.models import Organization, User
from apps.accounts.services import save_named
from apps.alerts.services import tell_of_failures
from apps.projects.models import Project
from apps.projects.selectors import awaiting_deletion
from apps.vault.services import sandboxes_renew
from dagyard.errors import ConflictError, InvalidError
from dagyard_core import addresses

LEAST_MEMORY_MB = 64


@transaction.atomic
def project_create(
    *, organization: Organization, slug: str, dialect: int | None = None, creator: User | None = None
) -> Project:
    """With no dialect, the first deployment infers one."""
    if organization.expires_at:
        raise ConflictError(f"The organization {organization} is waiting to be deleted.")
    if awaiting_deletion(organization).filter(slug=slug.replace("\0", "")).exists():
        raise ConflictError(f"The project “{slug}” is waiting to be deleted. Restore it, or choose another name.")
    project = Project(organization=organization, slug=slug, dialect=dialect)
    save_named(project, slug)
    if creator and not creator.service_of_id and addresses.plain(creator.email):
        with scope(project=project):
            tell_of_failures(project=project, email=creator.email)
    return project


@transaction.atomic
def task_memory_set(*, project: Project, megabytes: int | None) -> None:
    quota = project.organization.quota("memory_mb")
    if megabytes is not None and not LEAST_MEMORY_MB <= megabytes <= quota:
        raise InvalidError(
            f"A task's memory must be from {LEAST_MEMORY_MB} MB to the organization's quota of {quota:,} MB."
        )
    Project.objects.filter(pk=project.pk).update(task_memory_mb=megabytes)
    sandboxes_renew(project)
