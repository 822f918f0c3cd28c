from __future__ import annotations

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from apps.accounts.models import Organization
from apps.projects.access import organization_page, show
from apps.usage.services import usage_of


@organization_page
def usage_page(request: HttpRequest, organization: Organization) -> HttpResponse:
    quotas = [(getattr(Organization, name).field.verbose_name, organization.quota(name)) for name in settings.QUOTAS]
    return show(request, "usage/detail.html", quotas=quotas, usage=usage_of(organization))
