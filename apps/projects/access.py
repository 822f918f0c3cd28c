"""Who may reach a project. Another organization's is a 404, not a 403: that it exists is not theirs to know."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.utils.cache import patch_vary_headers
from django_scopes import scope
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.accounts.models import Organization, User
from apps.accounts.views import signed_in
from apps.projects.models import Project
from dagyard import db

View = Callable[..., HttpResponseBase]


def organizations_of(user: User) -> QuerySet[Organization]:
    return Organization.objects.filter(memberships__user=user).order_by("slug")


def organization_get(user: User, slug: str) -> Organization:
    return get_object_or_404(organizations_of(user), slug=slug)


def project_get(user: User, organization: str, slug: str) -> Project:
    project = db.first(
        Project,
        """SELECT p.* FROM projects_project p
        JOIN accounts_organization o ON o.id = p.organization_id
        JOIN accounts_membership m ON m.organization_id = o.id
        WHERE o.slug = %(organization)s AND p.slug = %(slug)s AND m.user_id = %(user)s""",
        organization=organization,
        slug=slug,
        user=user.pk,
    )
    if project is None:
        raise Http404(f"You have no project {organization}/{slug}.")
    return project


def project_page(view: View) -> View:
    """Gives a page's view its project, and runs and renders it in that project's scope."""

    @login_required
    @functools.wraps(view)
    def page(request: HttpRequest, org: str, project: str, **arguments: Any) -> HttpResponseBase:
        found = project_get(signed_in(request), org, project)
        with scope(project=found):
            response = view(request, found, **arguments)
            if isinstance(response, TemplateResponse):
                response.context_data = {"project": found, **(response.context_data or {})}
                response.render()
        patch_vary_headers(response, ["HX-Request"])
        return response

    return page


def show(request: HttpRequest, template: str, part: str = "", /, **context: Any) -> TemplateResponse:
    """The page, or for HTMX only its named part."""
    return TemplateResponse(
        request, f"{template}#{part}" if part and "HX-Request" in request.headers else template, context
    )


class ProjectAPIView(APIView):
    """The same for the API. Handlers get the path's other arguments."""

    project: Project

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self._names = kwargs.pop("org"), kwargs.pop("project")
        with ExitStack() as self._stack:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.project = project_get(cast(User, request.user), *self._names)
        self._stack.enter_context(scope(project=self.project))
