from collections.abc import Callable

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseRedirect, JsonResponse
from django.utils import timezone
from django.utils.http import escape_leading_slashes
from django_htmx.http import HttpResponseClientRedirect

from apps.deployments.archives import UPLOAD_BYTES, UPLOAD_TOO_LARGE
from dagyard.api import error_body
from dagyard_core.limits import MB

_MOST_TO_DROP = 2000 * MB
Handler = Callable[[HttpRequest], HttpResponse]


def content_security_policy(get_response: Handler) -> Handler:
    """No inline script or style, and nothing from another origin."""
    # Signing in ends in a redirect to wherever the identity provider's own settings say.
    elsewhere = "".join(f" https: {each['settings']['server_url']}/" for each in settings.IDENTITY_PROVIDERS)
    policy = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; frame-ancestors 'none'"
    policy += "; form-action 'self'"

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response["Content-Security-Policy"] = policy + elsewhere * request.path.startswith("/accounts/")
        return response

    return middleware


def refuse_nul(get_response: Handler) -> Handler:
    """PostgreSQL cannot so much as compare with one."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponseBadRequest("The address holds a NUL character.", content_type="text/plain")
        return get_response(request)

    return middleware


def whole_page_redirects(get_response: Handler) -> Handler:
    """Otherwise a session that ends would have the sign-in page swapped into a table."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if response.status_code == 302 and "HX-Request" in request.headers:
            return HttpResponseClientRedirect(response["Location"])
        return response

    return middleware


def in_the_users_zone(get_response: Handler) -> Handler:
    """A request with a token has no user yet, so the API keeps to UTC."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with timezone.override(
            None if "Authorization" in request.headers else getattr(request.user, "time_zone", None)
        ):
            return get_response(request)

    return middleware


def refuse_huge_bodies(get_response: Handler) -> Handler:
    """Before anything stores one. It is read and dropped, or most clients would see a broken pipe and no reason."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if int(request.META.get("CONTENT_LENGTH") or 0) <= UPLOAD_BYTES + MB:
            return get_response(request)
        for _ in range(_MOST_TO_DROP // MB):
            if not request.read(MB):
                break
        if "/api/" in request.path:
            return JsonResponse(error_body(413, UPLOAD_TOO_LARGE), status=413)
        messages.error(request, f"{UPLOAD_TOO_LARGE} Nothing was deployed.")
        return HttpResponseRedirect(escape_leading_slashes(request.get_full_path()))

    return middleware
