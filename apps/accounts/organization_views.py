from __future__ import annotations

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from apps.accounts.models import Organization
from apps.accounts.permissions import OWN
from apps.accounts.services import second_factor_require
from apps.accounts.standing import standing_of
from apps.audit.services import note_detail
from apps.projects import halting
from apps.projects.access import organization_page, show
from apps.projects.selectors import awaiting_deletion
from dagyard.errors import InvalidError
from dagyard.forms import posted_action


def _act(request: HttpRequest, organization: Organization) -> None:
    (action, pk), standing = posted_action(request), standing_of(request)
    if action == "restore_project":
        halting.project_restore(project := get_object_or_404(awaiting_deletion(organization), pk=pk))
        return note_detail(request, project.slug)
    standing.require(OWN)
    if action in ("require_second_factor", "allow_one_factor"):
        second_factor_require(organization=organization, by=standing.user, required=action == "require_second_factor")
    elif action == "delete":
        halting.organization_delete(organization, typed=request.POST.get("name", ""))
    elif action == "restore":
        halting.organization_restore(organization)
    return None


@organization_page
def settings_page(request: HttpRequest, organization: Organization) -> HttpResponse:
    if request.method == "POST":
        try:
            _act(request, organization)
        except InvalidError as error:
            messages.error(request, str(error))
        return redirect(request.path)
    return show(
        request, "accounts/organization.html", deleted=awaiting_deletion(organization), days=settings.DELETION_DAYS
    )
