from __future__ import annotations

from django.db import transaction
from django_scopes import scope

from apps.accounts.models import Organization, User
from apps.accounts.services import save_named
from apps.alerts.services import tell_of_failures
from apps.projects.models import Project
from dagyard_core import addresses


@transaction.atomic
def project_create(
    *, organization: Organization, slug: str, dialect: int | None = None, creator: User | None = None
) -> Project:
    """With no dialect, the first deployment infers one."""
    project = Project(organization=organization, slug=slug, dialect=dialect)
    save_named(project, slug)
    if creator and addresses.plain(creator.email):
        with scope(project=project):
            tell_of_failures(project=project, email=creator.email)
    return project
