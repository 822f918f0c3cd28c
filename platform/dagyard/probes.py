"""What a load balancer or Prometheus asks. They come by address and without TLS, so this is before any such check."""

from __future__ import annotations

import hmac
from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse

from dagyard import db, health
from dagyard.middleware import Handler


def _verdict(problem: str | None) -> HttpResponse:
    return JsonResponse({"status": problem or "ok"}, status=503 if problem else 200)


def database_trouble() -> str | None:
    try:
        db.query("SELECT 1")
    except DatabaseError:
        return "PostgreSQL does not answer."
    return None


def _metrics(request: HttpRequest) -> HttpResponse:
    given = request.headers.get("Authorization", "").encode()
    if not (settings.METRICS_TOKEN and hmac.compare_digest(given, f"Bearer {settings.METRICS_TOKEN}".encode())):
        return JsonResponse({"detail": "This takes DAGYARD_METRICS_TOKEN as a bearer token."}, status=403)
    from dagyard import metrics

    return HttpResponse(metrics.exposition(), content_type="text/plain; version=0.0.4; charset=utf-8")


_PROBES: dict[str, Callable[[HttpRequest], HttpResponse]] = {
    "/livez": lambda _: _verdict(None),
    "/readyz": lambda _: _verdict(database_trouble()),
    "/healthz": lambda _: _verdict(database_trouble() or health.trouble()),
    "/metrics": _metrics,
}


def answer_probes(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        return _PROBES.get(request.path, get_response)(request)

    return middleware
