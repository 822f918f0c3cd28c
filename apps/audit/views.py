from __future__ import annotations

from django.http import HttpRequest, HttpResponse

from apps.accounts.models import Organization
from apps.audit.services import entries_search
from apps.projects.access import organization_page, show

_ON_A_PAGE = 100


@organization_page
def audit_page(request: HttpRequest, organization: Organization) -> HttpResponse:
    before = request.GET.get("before", "")
    entries = entries_search(organization, request.GET.get("q", ""), int(before[:18]) if before.isdecimal() else None)
    found = list(entries[:_ON_A_PAGE])
    return show(request, "audit/list.html", entries=found, older=found[-1].pk if len(found) == _ON_A_PAGE else None)
