from __future__ import annotations

from typing import NamedTuple

from django.db.models import QuerySet

from apps.accounts.models import User
from apps.audit.models import Entry
from apps.projects.models import Project


class Actor(NamedTuple):
    user: User
    address: str


def audit(actor: Actor, project: Project, action: str, detail: str) -> None:
    who = {"actor": actor.user.email, "address": actor.address}
    Entry.objects.create(
        organization_id=project.organization_id, project=project.slug, action=action, detail=detail, **who
    )


def entries_of(project: Project, action: str) -> QuerySet[Entry]:
    return Entry.objects.filter(organization=project.organization_id, project=project.slug, action=action).order_by(
        "-pk"
    )
