from __future__ import annotations

import hashlib
import secrets
from datetime import timedelta

from allauth.account.models import EmailAddress
from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import Membership, Organization, SignInLink, User
from apps.accounts.permissions import Role
from dagyard.errors import ConflictError, InvalidError

LINK_LIFETIME = timedelta(hours=24)
MOST_OWNED = 3


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def save_named(thing: models.Model, slug: str) -> None:
    """Save an organization or a project whose name a person chose."""
    kind = thing._meta.verbose_name
    try:
        thing.clean_fields()
        with transaction.atomic():
            thing.save()
    except ValidationError as error:
        raise InvalidError(f"“{slug}” cannot name the {kind}. {' '.join(error.messages)}") from None
    except IntegrityError:
        raise ConflictError(f"The {kind} “{slug}” already exists.") from None


def user_find(email: str) -> User:
    try:
        return User.objects.get_by_natural_key(email)
    except User.DoesNotExist:
        raise InvalidError(f"No user has the address {email}. `dagyard admin token` makes one.") from None


def may_found(user: User) -> bool:
    """Quotas would mean little if one person could have any number of organizations."""
    owned = user.memberships.filter(role=Role.OWNER, project=None)
    if user.is_superuser:
        return True
    return settings.SIGN_UP_IS_OPEN and owned.count() < MOST_OWNED and not owned.filter(organization__is_suspended=True)


@transaction.atomic
def organization_create(*, slug: str, owner: User | None) -> Organization:
    save_named(organization := Organization(slug=slug), slug)
    if owner:
        Membership.objects.create(organization=organization, user=owner, role=Role.OWNER)
    return organization


def organization_found(*, slug: str, owner: User) -> Organization:
    """For a person who makes their own."""
    if owner.is_service or not may_found(owner):
        raise ConflictError("You cannot make another organization. Ask whoever runs the server.")
    return organization_create(slug=slug, owner=owner)


def second_factor_require(*, organization: Organization, by: User, required: bool) -> None:
    if required and not is_mfa_enabled(by):
        raise InvalidError("Add a second factor to your own account first.")
    Organization.objects.filter(pk=organization.pk).update(requires_second_factor=required)


@transaction.atomic
def owner_ensure(*, email: str, slug: str) -> Membership:
    try:
        user = User.objects.filter(email=User.normalize_username(email)).first() or User.objects.create_user(email)
    except ValidationError:
        raise InvalidError(f"“{email}” is not an email address.") from None
    if not EmailAddress.objects.filter(user=user, verified=True).exists():  # Anyone may have signed up with it.
        user.set_unusable_password()
        user.save()
        user.vouch_for_address()
    organization = Organization.objects.filter(slug=slug).first() or organization_create(slug=slug, owner=None)
    return organization.memberships.update_or_create(user=user, project=None, defaults={"role": Role.OWNER})[0]


def sign_in_link_create(*, user: User) -> str:
    secret = secrets.token_hex(24)
    SignInLink.objects.filter(created_at__lt=timezone.now() - LINK_LIFETIME).delete()
    SignInLink.objects.create(user=user, digest=digest(secret))
    return settings.BASE_URL + reverse("sign_in_link", args=[secret])


def sign_in_link_redeem(secret: str) -> User | None:
    fresh = SignInLink.objects.filter(created_at__gte=timezone.now() - LINK_LIFETIME, user__is_active=True)
    link = fresh.filter(digest=digest(secret)).first()
    # Of two requests at once, only one deletes the row.
    return link.user if link and link.delete()[0] else None
