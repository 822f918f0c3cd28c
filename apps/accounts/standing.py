"""Who may reach what. Another organization's is a 404, not a 403: that it exists is not theirs to know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

from django.db.models import Q
from django.http import Http404, HttpRequest

from apps.accounts.models import ApiToken, Organization, User
from apps.accounts.permissions import ADMINISTER, LEAST_ROLE, OWN, Permission, rank
from apps.projects.models import Project
from dagyard import db
from dagyard.errors import ForbiddenError


class SecondFactorError(ForbiddenError):
    pass


@dataclass(frozen=True)
class Standing:
    """What one request's user is in an organization, or in one of its projects."""

    user: User
    organization: Organization
    project: Project | None
    role: str | None  # None for someone who is only in some of the organization's projects.

    @property
    def can(self) -> dict[str, bool]:
        return {each.name.lower(): rank(self.role) >= rank(least) for each, least in LEAST_ROLE.items()}

    @property
    def place(self) -> Organization | Project:
        return self.project or self.organization

    @property
    def grants(self) -> Q:
        """Picks the memberships, invitations or tokens that are managed here."""
        return Q(project=self.project) if self.project else Q(organization=self.organization)

    def require(self, permission: Permission) -> None:
        if rank(self.role) < rank(least := LEAST_ROLE[permission]):
            raise ForbiddenError(
                f"It takes the role {least} to {permission.value}. Yours here is {self.role or 'only in a project'}."
            )

    def require_good_standing(self) -> None:
        if self.organization.is_suspended:
            raise ForbiddenError(f"The organization {self.organization} is suspended. Ask whoever runs the server.")

    def require_above(self, role: str) -> None:
        """To give or take away a role."""
        self.require(OWN if rank(role) > rank(LEAST_ROLE[ADMINISTER]) else ADMINISTER)


def standing_in(user: User, org: str, slug: str | None = None, token: ApiToken | None = None) -> Standing:
    project: Any = db.first(Project, _PROJECT, org=org, slug=slug) if slug else None
    places = [project.pk, project.parent_id or 0] if project else []  # A role in a project holds in its previews.
    found: Any = db.first(Organization, _ORGANIZATION, org=org, user=user.pk, places=places)
    role = found and max(found.roles or (), key=rank, default=None)
    if token and found:
        is_for_here = token.organization_id == found.pk and (token.project_id in (None, *places))
        found, role = (found if is_for_here else None), min(role, token.role, key=rank)
    if not found or (slug and not (project and role)):
        raise Http404(f"You have no project {org}/{slug}." if slug else f"You are not in an organization {org}.")
    if found.requires_second_factor and not (found.has_second_factor or user.service_of_id):
        raise SecondFactorError(f"The organization {org} requires a second factor. Add one to your account.")
    if project:
        project.organization = found
    return Standing(user, found, project, role)


def standing_of(request: HttpRequest) -> Standing:
    return cast(Standing, request.standing)  # type: ignore[attr-defined]


# One that waits to be deleted can only be restored, from its organization's page.
_PROJECT = """
SELECT p.* FROM projects_project p JOIN accounts_organization o ON o.id = p.organization_id
WHERE o.slug = %(org)s AND p.slug = %(slug)s AND o.expires_at IS NULL
    AND NOT EXISTS (SELECT FROM projects_project WHERE id = coalesce(p.parent_id, p.id) AND expires_at IS NOT NULL)
"""

_ORGANIZATION = """
SELECT o.*, own.roles, o.requires_second_factor AND EXISTS (
    SELECT FROM mfa_authenticator WHERE user_id = %(user)s AND type = 'totp'
) AS has_second_factor
FROM accounts_organization o, LATERAL (
    SELECT count(*),
        array_agg(role) FILTER (WHERE project_id IS NULL OR project_id = ANY(%(places)s::bigint[])) AS roles
    FROM accounts_membership WHERE organization_id = o.id AND user_id = %(user)s
) own WHERE o.slug = %(org)s AND own.count > 0
"""
