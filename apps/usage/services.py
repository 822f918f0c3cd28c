from __future__ import annotations

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.accounts.models import Organization
from apps.projects.models import Project
from apps.usage.models import Usage
from dagyard import db
from dagyard.storage import store


def this_month() -> date:
    return timezone.now().date().replace(day=1)


def folders_of(project_pk: int) -> list[Path]:
    name = str(project_pk)
    return [settings.DATA.disks / name, settings.DATA.environments / name, *store.folders_here(name)]


def files_elsewhere(project_pk: int) -> Iterable[tuple[str, int]]:
    """Those that are in none of its folders, with their sizes."""
    return () if store.folders_here(name := str(project_pk)) else store.files(name)


def seconds_add(project_pk: int, seconds: float) -> None:
    db.query(_ADD, project=project_pk, month=this_month(), seconds=seconds)


@transaction.atomic
def storage_record(organization_pk: int, project_pk: int, size: int) -> None:
    list(Organization.objects.select_for_update(no_key=True).filter(pk=organization_pk))
    Project.objects.filter(pk=project_pk).update(stored_bytes=size)
    db.query(_TOTAL, organization=organization_pk)
    seconds_add(project_pk, 0)


def month_open() -> None:
    """A project that is idle all month still has its files."""
    db.query(_IDLE, month=this_month())


def usage_of(organization: Organization) -> QuerySet[Usage]:
    return organization.usage.order_by("-month", "project")


_ADD = """
INSERT INTO usage_usage AS usage (organization_id, project, month, task_seconds, stored_bytes)
SELECT top.organization_id, top.slug, %(month)s, %(seconds)s,
    top.stored_bytes + (SELECT coalesce(sum(stored_bytes), 0) FROM projects_project WHERE parent_id = top.id)
FROM projects_project own JOIN projects_project top ON top.id = coalesce(own.parent_id, own.id)
WHERE own.id = %(project)s AND top.slug NOT LIKE '~%%'
ON CONFLICT (organization_id, month, project) DO UPDATE SET
    task_seconds = usage.task_seconds + excluded.task_seconds,
    stored_bytes = greatest(usage.stored_bytes, excluded.stored_bytes)
"""

_TOTAL = """
UPDATE accounts_organization SET stored_bytes = (
    SELECT coalesce(sum(stored_bytes), 0) FROM projects_project WHERE organization_id = %(organization)s
) WHERE id = %(organization)s
"""

_IDLE = """
INSERT INTO usage_usage (organization_id, project, month, stored_bytes)
SELECT organization_id, slug, %(month)s, stored_bytes FROM projects_project
WHERE parent_id IS NULL AND stored_bytes > 0 AND slug NOT LIKE '~%%' ON CONFLICT DO NOTHING
"""
