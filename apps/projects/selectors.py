from __future__ import annotations

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.accounts.models import Organization, User
from apps.projects.models import Project


def projects_of(user: User) -> QuerySet[Project]:
    roles = user.memberships.filter(Q(project=None) | Q(project=OuterRef("pk")), organization=OuterRef("organization"))
    own = Project.objects.filter(organization__in=user.memberships.values("organization"), parent=None, expires_at=None)
    return own.filter(Exists(roles), organization__expires_at=None).select_related("organization").order_by("slug")


def awaiting_deletion(organization: Organization) -> QuerySet[Project]:
    return organization.projects.filter(parent=None, expires_at__isnull=False).exclude(slug__startswith=Project.REMOVED)
