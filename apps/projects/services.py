from __future__ import annotations

from apps.accounts.models import Organization
from apps.accounts.services import save_named
from apps.projects.models import Project


def project_create(*, organization: Organization, slug: str, dialect: int | None = None) -> Project:
    """With no dialect, the first deployment infers one."""
    project = Project(organization=organization, slug=slug, dialect=dialect)
    save_named(project, slug)
    return project
