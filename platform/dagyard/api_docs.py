"""The schema of Dagyard's own API, and the page that shows it."""

from __future__ import annotations

import functools
import json
import threading

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

_one_at_a_time = threading.Lock()  # drf-spectacular keeps its working state in modules.


@functools.cache
def _schema() -> str:
    from dagyard import openapi

    return json.dumps(openapi.schema())


@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    with _one_at_a_time:
        return HttpResponse(_schema(), content_type="application/json")


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "api/docs.html")
