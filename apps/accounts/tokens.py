"""API tokens, and the service accounts that have nothing else."""

from __future__ import annotations

import secrets
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from apps.accounts.models import ApiToken, Membership, Organization, User
from apps.accounts.permissions import Role, rank
from apps.accounts.services import digest
from apps.accounts.standing import Standing
from apps.projects.models import Project
from dagyard.errors import ConflictError, ForbiddenError

MOST_MADE = 200


def place_fields(place: Organization | Project) -> dict[str, Any]:
    if isinstance(place, Project):
        return {"organization": place.organization, "project": place}
    return {"organization": place, "project": None}


def _bound_by(maker: ApiToken, role: str, end: datetime | None) -> datetime | None:
    """When a token that another token makes ends."""
    if maker.made_by_id:
        raise ForbiddenError("A token that another token made cannot make tokens.")
    if rank(role) > rank(maker.role):
        raise ForbiddenError(f"role: A token with the role {maker.role} cannot make one with the role {role}.")
    if end and maker.expires_at and end > maker.expires_at:
        raise ForbiddenError(f"days: This token ends on {maker.expires_at:%Y-%m-%d}, so what it makes must by then.")
    if maker.offspring.count() >= MOST_MADE:
        raise ConflictError(f"One token may have made {MOST_MADE} others. Revoke some.")
    return end or maker.expires_at


def token_create(
    *,
    user: User,
    place: Organization | Project,
    name: str,
    role: str = Role.OWNER,
    days: int | None = None,
    made_by: ApiToken | None = None,
) -> str:
    secret, end = f"dyt_{secrets.token_urlsafe(32)}", timezone.now() + timedelta(days=days) if days else None
    end = _bound_by(made_by, role, end) if made_by else end
    ApiToken.objects.create(
        user=user, digest=digest(secret), name=name, role=role, expires_at=end, made_by=made_by, **place_fields(place)
    )
    return secret


@transaction.atomic
def service_token_create(
    *, by: Standing, name: str, role: str, days: int | None = None, made_by: ApiToken | None = None
) -> str:
    """Makes the service account if there is none of that name. A second token lets one replace the first."""
    by.require_above(role)
    place, email = by.project or by.organization.lock(), f"{name}@service {by.organization.pk}"
    # With its space, that is no address, so nobody can sign up with it.
    user, _ = User.objects.get_or_create(email=email, service_of=by.organization, defaults={"password": "!"})
    if not user.memberships.exists():
        Membership.objects.create(user=user, role=role, **place_fields(place))
    elif not user.memberships.filter(role=role, **place_fields(place)).exists():
        raise ConflictError(f"The organization has a service account {name}, with another role or place.")
    most = role if made_by else Role.OWNER
    return token_create(user=user, place=place, name=name, role=most, days=days, made_by=made_by)
