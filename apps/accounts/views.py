"""A person's own pages. Those for passwords, second factors and sessions are allauth's."""

from __future__ import annotations

from typing import cast

from allauth.account.adapter import get_adapter
from allauth.account.utils import perform_login
from allauth.mfa.utils import is_mfa_enabled
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from apps.accounts import adapters, members, services, tokens
from apps.accounts.forms import PreferencesForm, TokenForm
from apps.accounts.models import ApiToken, User
from apps.accounts.standing import standing_in
from apps.audit.services import actor_of, audit
from apps.projects.selectors import projects_of
from dagyard.errors import InvalidError
from dagyard.forms import cleaned, posted_action


def signed_in(request: HttpRequest) -> User:
    return cast(User, request.user)


@require_GET
@never_cache
def follow_link(request: HttpRequest, secret: str) -> HttpResponse:
    if user := services.sign_in_link_redeem(secret):
        return cast(HttpResponse, perform_login(request, user, email_verification="none"))
    messages.error(
        request, "That sign-in link has been used or has expired. `dagyard admin sign-in-link` makes another."
    )
    return redirect("account_login")


@never_cache
def invitation_page(request: HttpRequest, secret: str) -> HttpResponse:
    if not (invitation := members.invitation_find(secret)):
        messages.error(request, "That invitation has been used or withdrawn, or has expired. Ask for another.")
        return redirect("projects")
    if not request.user.is_authenticated:
        if User.objects.filter(email=invitation.email).exists():
            return redirect_to_login(request.path)
        request.session[adapters.INVITATION] = invitation.pk
        get_adapter().stash_verified_email(request, invitation.email)
        return redirect(reverse("account_signup", query={"next": request.path, "email": invitation.email}))
    if request.method == "POST":
        try:
            members.invitation_accept(invitation=invitation, user=signed_in(request))
            audit(actor_of(request), invitation.project or invitation.organization, "joined", invitation.role)
            return redirect("projects")
        except InvalidError as error:
            messages.error(request, str(error))
    return render(request, "accounts/invitation.html", {"invitation": invitation})


def _act(request: HttpRequest, user: User, form: TokenForm) -> str | None:
    """Returns a new token."""
    action, pk = posted_action(request)
    if action == "add_token":
        fields = cleaned(form)
        standing = standing_in(user, *fields.pop("place").split("/"))
        place = standing.project or standing.organization
        audit(actor_of(request), place, "made a token", f"{fields['name']}, as {fields['role']}")
        return tokens.token_create(user=user, place=place, **fields)
    if action == "revoke_token":
        (token := get_object_or_404(ApiToken, user=user, pk=pk)).delete()
        audit(actor_of(request), token.project or token.organization, "revoked a token", token.name)
    elif action == "prefer":
        User.objects.filter(pk=user.pk).update(**cleaned(PreferencesForm(request.POST)))
    elif action == "leave":
        members.role_change(membership=(membership := get_object_or_404(user.memberships, pk=pk)), role=None)
        audit(actor_of(request), membership.project or membership.organization, "left")
    return None


@login_required
@never_cache
def account_page(request: HttpRequest) -> HttpResponse:
    user, secret = signed_in(request), None
    memberships = user.memberships.select_related("organization", "project").order_by("organization__slug", "pk")
    places = {each.place for each in memberships} | {f"{each.organization}/{each}" for each in projects_of(user)}
    form = TokenForm(request.POST if "place" in request.POST else None, sorted(places))
    if request.method == "POST":
        try:
            if not (secret := _act(request, user, form)):
                return redirect("account")
        except InvalidError as error:
            messages.error(request, str(error))
    context = {
        "form": TokenForm(None, sorted(places)),
        "secret": secret,
        "preferences": PreferencesForm(instance=user),
        "memberships": memberships,
        "tokens": ApiToken.objects.filter(user=user).select_related("organization", "project").order_by("-pk"),
        "has_second_factor": is_mfa_enabled(user),
    }
    return render(request, "accounts/account.html", context)


@login_required
@require_POST
def organization_new(request: HttpRequest) -> HttpResponse:
    try:
        organization = services.organization_found(slug=request.POST.get("slug", "").strip(), owner=signed_in(request))
        audit(actor_of(request), organization, "made the organization")
    except InvalidError as error:
        messages.error(request, str(error))
    return redirect("projects")
