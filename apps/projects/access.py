"""The gate before every page and call of an organization or a project: the route's permission, and the audit log."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.cache import patch_vary_headers
from django_scopes import scope
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.models import ApiToken, Organization, User
from apps.accounts.permissions import VIEW, Needs, Permission
from apps.accounts.standing import SecondFactorError, Standing, standing_in
from apps.audit.services import audit_request
from apps.projects.models import Project
from apps.usage.throttling import count_request
from dagyard.errors import ForbiddenError

View = Callable[..., HttpResponseBase]
_OPEN_WHILE_SUSPENDED = ("members", "project_members", "organization_settings")


def _needs(request: HttpRequest) -> Permission:
    assert request.resolver_match
    return cast(Needs, vars(request.resolver_match.func)["needs"]).for_method(request.method)


def _is_a_change(request: HttpRequest) -> bool:
    """Some lists are asked for by POST."""
    return request.method not in SAFE_METHODS and _needs(request) is not VIEW


def _admit(request: HttpRequest, org: str, project: str | None, token: ApiToken | None = None) -> Standing:
    standing = vars(request)["standing"] = standing_in(cast(User, request.user), org, project, token)
    if token:
        count_request(standing.organization)
    assert request.resolver_match
    standing.require(_needs(request))
    # A suspended organization can still be read, and can still shut people out or undo its deletion.
    if _is_a_change(request) and request.resolver_match.url_name not in _OPEN_WHILE_SUSPENDED:
        standing.require_good_standing()
    return standing


def _audit(request: HttpRequest, status: int, fields: Callable[[], Any]) -> None:
    """A change, or an attempt at one that its role did not allow."""
    standing = getattr(request, "standing", None)
    if standing and _is_a_change(request) and (status < 400 or status == 403):
        audit_request(request, standing.project or standing.organization, fields(), refused=status == 403)


def _complains(request: HttpRequest, response: HttpResponseBase) -> bool:
    form = (getattr(response, "context_data", None) or {}).get("form")
    queued = messages.get_messages(request)._queued_messages  # type: ignore[union-attr]
    return bool(form and form.errors) or any(message.level == messages.ERROR for message in queued)


def project_page(view: View) -> View:
    """Gives a page's view its project, and runs and renders it in that project's scope."""

    @login_required
    @functools.wraps(view)
    def page(request: HttpRequest, org: str, project: str | None = None, **arguments: Any) -> HttpResponseBase:
        try:
            standing = _admit(request, org, project)
            with scope(project=standing.project):
                response = view(request, standing.project or standing.organization, **arguments)
                if request.method not in SAFE_METHODS and not _complains(request, response):
                    _audit(request, response.status_code, request.POST.dict)
                if isinstance(response, TemplateResponse):
                    own = {"project": standing.project, "organization": standing.organization, "can": standing.can}
                    response.context_data = own | (response.context_data or {})
                    response.render()
        except SecondFactorError as error:
            messages.error(request, str(error))
            return redirect("mfa_activate_totp")
        except ForbiddenError as error:
            _audit(request, 403, dict)
            return TemplateResponse(request, "403.html", {"reason": error}, status=403)
        patch_vary_headers(response, ["HX-Request"])
        return response

    return page


organization_page = project_page  # On a route with no project, the view gets the organization.


def operator_page(view: View) -> View:
    @login_required
    @functools.wraps(view)
    def page(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if not cast(User, request.user).is_superuser:
            raise Http404
        return view(request, **arguments)

    return page


def show(request: HttpRequest, template: str, part: str = "", /, **context: Any) -> TemplateResponse:
    """The page, or for HTMX only its named part."""
    return TemplateResponse(
        request, f"{template}#{part}" if part and "HX-Request" in request.headers else template, context
    )


class OrganizationAPIView(APIView):
    """The same for the API. Handlers get the path's other arguments."""

    standing: Standing
    organization: Organization

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self._names = kwargs.pop("org"), kwargs.pop("project", None)
        with ExitStack() as self._stack:
            return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.standing = _admit(request._request, *self._names, cast(ApiToken, request.auth))
        self.organization = self.standing.organization
        self._stack.enter_context(scope(project=self.standing.project))

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        _audit(request._request, response.status_code, lambda: request._full_data)  # type: ignore[attr-defined]
        return super().finalize_response(request, response, *args, **kwargs)


class ProjectAPIView(OrganizationAPIView):
    @property
    def project(self) -> Project:
        assert self.standing.project
        return self.standing.project
