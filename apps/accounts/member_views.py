"""The members, invitations, service accounts and tokens of an organization, or of one project."""

from __future__ import annotations

from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache

from apps.accounts import members, tokens
from apps.accounts.forms import InvitationForm, ServiceForm
from apps.accounts.models import ApiToken, Membership
from apps.accounts.permissions import LEAST_ROLE
from apps.accounts.standing import Standing, standing_of
from apps.audit.services import note_detail
from apps.projects.access import organization_page, project_page, show
from dagyard.errors import InvalidError
from dagyard.forms import cleaned, posted_action


def _act(request: HttpRequest, by: Standing, here: Q) -> dict[str, Any]:
    """Returns what is to be shown this once."""
    action, pk = posted_action(request)
    if action == "invite":
        if link := members.invite_as(by, **(fields := cleaned(InvitationForm(request.POST)))):
            return {"link": link}
        messages.success(request, f"The invitation is on its way to {fields['email']}.")
    elif action == "withdraw":
        note_detail(request, members.invitation_withdraw(here, pk).email)
    elif action == "add_service":
        return {"secret": tokens.service_token_create(by=by, **cleaned(ServiceForm(request.POST)))}
    elif action == "revoke_token":
        (token := get_object_or_404(ApiToken, here, pk=pk)).delete()
        note_detail(request, f"{token.name} of {token.user}")
    elif action in ("set_role", "remove"):
        membership = get_object_or_404(Membership, here, pk=pk)
        note_detail(request, str(membership))
        role = request.POST.get("role", "") if action == "set_role" else None
        members.role_give(by=by, membership=membership, role=role)
        if membership.user == by.user:
            return {"next": "projects"}
    return {}


def _page(request: HttpRequest, _: object) -> HttpResponse:
    by, once = standing_of(request), {}
    if by.project and by.project.parent:
        return redirect(by.project.parent.url("project_members"))
    here = by.grants
    if request.method == "POST":
        try:
            if not (once := _act(request, by, here)).keys() - {"next"}:
                return redirect(once.get("next", request.path))
        except InvalidError as error:
            messages.error(request, str(error))
    related = "user", "organization", "project"
    return show(
        request,
        "accounts/members.html",
        base="project.html" if by.project else "organization.html",
        memberships=Membership.objects.filter(here).select_related(*related).order_by("user__email", "pk"),
        invitations=members.open_invitations().filter(here).order_by("email"),
        tokens=ApiToken.objects.filter(here).select_related(*related).order_by("-pk"),
        forms={"invitation": InvitationForm(auto_id="invite_%s"), "service": ServiceForm()},
        roles=[(role, permission.value) for permission, role in LEAST_ROLE.items() if role],
        **once,
    )


organization_members, project_members = never_cache(organization_page(_page)), never_cache(project_page(_page))
