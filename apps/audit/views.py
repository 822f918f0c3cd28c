from __future__ import annotations

from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import Organization
from apps.audit.models import Entry
from apps.projects.access import organization_page, show

_ON_A_PAGE = 100


@organization_page
def audit_page(request: HttpRequest, organization: Organization) -> HttpResponse:
    entries = Entry.objects.filter(organization=organization).order_by("-pk")
    for word in request.GET.get("q", "").split()[:10]:
        columns = "project", "actor", "address", "action", "detail"
        entries = entries.filter(Q(*((f"{name}__icontains", word) for name in columns), _connector=Q.OR))
    if (before := request.GET.get("before", "")).isdecimal():
        entries = entries.filter(pk__lt=int(before[:18]))
    found = list(entries[:_ON_A_PAGE])
    return show(request, "audit/list.html", entries=found, older=found[-1].pk if len(found) == _ON_A_PAGE else None)
