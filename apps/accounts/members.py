"""Inviting people, and changing or ending their roles."""

from __future__ import annotations

import secrets
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone

from apps.accounts import letters
from apps.accounts.models import ApiToken, Invitation, Membership, Organization, User
from apps.accounts.permissions import Role, rank
from apps.accounts.services import digest
from apps.accounts.standing import Standing
from apps.accounts.tokens import place_fields
from apps.alerts.services import hand_over
from apps.projects.models import Project
from dagyard.errors import ConflictError, ForbiddenError, InvalidError

INVITATION_DAYS = 7
INVITATIONS_A_DAY = 100


def open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now()).select_related("organization", "project", "user")


def invitation_find(secret: str) -> Invitation | None:
    return open_invitations().filter(digest=digest(secret)).first()


def invitations_end(invitations: QuerySet[Invitation]) -> int:
    return invitations.update(expires_at=timezone.now())


def invite(*, sender: User, place: Organization | Project, email: str, role: str) -> str | None:
    """Returns the link only if there is no mail server. Otherwise having it proves the address, so nobody else may."""
    fields, email, now = place_fields(place), User.normalize_username(email), timezone.now()
    if Membership.objects.filter(user__email=email, **fields).exists():
        raise ConflictError(f"{email} is a member already.")
    if fields["organization"].invitations.filter(created_at__gt=now - timedelta(days=1)).count() >= INVITATIONS_A_DAY:
        raise ConflictError(f"An organization may send {INVITATIONS_A_DAY} invitations a day.")
    secret, end = secrets.token_hex(24), now + timedelta(days=INVITATION_DAYS)
    invitation = Invitation(user=sender, email=email, role=role, digest=digest(secret), expires_at=end, **fields)
    link = settings.BASE_URL + reverse("invitation", args=[secret])
    if settings.MAIL_SERVER:
        text = f"{sender} invites you to {invitation.place} on Dagyard, with the role {role}.\n\n{link}\n\n"
        letters.send(email, f"[Dagyard] Join {invitation.place}", f"{text}The link works for {INVITATION_DAYS} days.")
    invitations_end(open_invitations().filter(email=email, **fields))
    invitation.save()
    return None if settings.MAIL_SERVER else link


def invite_as(by: Standing, *, email: str, role: str) -> str | None:
    by.require_good_standing()
    by.require_above(role)
    return invite(sender=by.user, place=by.place, email=email, role=role)


def invitation_withdraw(here: Q, pk: int) -> Invitation:
    invitation = get_object_or_404(found := open_invitations().filter(here, pk=pk))
    invitations_end(found)
    return invitation


@transaction.atomic
def invitation_accept(*, invitation: Invitation, user: User) -> None:
    if user.email != invitation.email:
        raise ForbiddenError(f"The invitation is for {invitation.email}, and you are signed in as {user.email}.")
    if invitations_end(open_invitations().filter(pk=invitation.pk)):
        place = {"organization": invitation.organization, "project": invitation.project}
        Membership.objects.get_or_create(user=user, **place, defaults={"role": invitation.role})


def role_give(*, by: Standing, membership: Membership, role: str | None) -> None:
    """With no role, the membership ends."""
    if role not in (None, *Role.values) or (role == Role.OWNER and membership.user.is_service):
        raise InvalidError(f"{membership.user} cannot have that role.")
    for each in filter(None, (membership.role, role)):
        by.require_above(each)
    role_change(membership=membership, role=role)


@transaction.atomic
def role_change(*, membership: Membership, role: str | None) -> None:
    """With no role, the membership ends."""
    organization, user = membership.organization.lock(), membership.user
    owners = organization.memberships.filter(role=Role.OWNER, project=None, user__service_of=None)
    if role != Role.OWNER and list(owners) == [membership]:
        raise ConflictError(f"{user} is the last owner of {organization}. Make someone else an owner first.")
    if rank(role) < rank(membership.role):
        invitations_end(open_invitations().filter(user=user, organization=organization))
    if role:
        Membership.objects.filter(pk=membership.pk).update(role=role)
        return
    membership.delete()
    if not (left := organization.memberships.filter(user=user)).exists():
        ApiToken.objects.filter(user=user, organization=organization).delete()
    elif not left.filter(project=None).exists():
        ApiToken.objects.filter(user=user, project__organization=organization).exclude(
            project__in=left.values("project")
        ).delete()
    if user.service_of_id:
        user.delete()
    elif not left.filter(project=None).exists() and (heir := owners.order_by("pk").first()):
        for project in organization.projects.exclude(pk__in=left.values("project")):
            hand_over(project=project, old=user.email, new=heir.user.email)
