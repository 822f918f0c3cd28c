"""Where Dagyard's rules meet django-allauth's."""

from __future__ import annotations

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.forms import SignupForm
from allauth.core import context
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from apps.accounts import letters, members
from apps.projects import keys
from dagyard.errors import InvalidError

INVITATION = "invitation"  # In the session of someone who followed its link.


def _invited_address(request: HttpRequest) -> str | None:
    invitation = members.open_invitations().filter(pk=request.session.get(INVITATION, 0)).first()
    return invitation.email if invitation else None


class Accounts(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return bool(settings.SIGN_UP_IS_OPEN or _invited_address(request))

    def is_reauthentication_required(self, *, app: str, **_: Any) -> bool:
        """Someone who came by a link, to a server with no mail, has nothing to show."""
        has_means = self.get_reauthentication_methods(context.request.user)
        return bool(has_means and super().is_reauthentication_required(app=app))

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        mail = self.render_mail(template_prefix, email, {"email": email, "request": self.request} | context)
        try:
            letters.send(email, str(mail.subject), str(mail.body))
        except InvalidError as error:
            messages.error(self.request, str(error))


class SignUpForm(SignupForm):
    def clean_email(self) -> str:
        email = str(super().clean_email())
        if not settings.SIGN_UP_IS_OPEN and email != (invited := _invited_address(context.request)):
            raise ValidationError(f"The invitation is for {invited}.")
        return email


class Identities(DefaultSocialAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        verified = [each.email.lower() for each in sociallogin.email_addresses if each.verified]
        return bool(verified and (settings.SIGN_UP_IS_OPEN or members.open_invitations().filter(email__in=verified)))


class SecondFactors(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return keys.master().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return keys.master().decrypt(encrypted_text).decode()
