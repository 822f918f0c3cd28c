"""What a request gets while something that Dagyard stands on is down."""

from __future__ import annotations

import logging
import sys

import redis
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from dagyard import db
from dagyard.api import error_body
from dagyard.storage import StorageError, is_disk_full

log = logging.getLogger(__name__)

_CAUSES = {
    "Its database does not answer, or is full": db.PASSING_ERRORS,
    "Its storage does not answer, or is full": (StorageError,),
    "Its Redis does not answer": (redis.RedisError,),
}


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    cause = next((words for words, kinds in _CAUSES.items() if isinstance(error, kinds)), None)
    if is_disk_full(error):
        cause = "Its disk is full"
    if not cause:
        return defaults.server_error(request)
    log.warning("%s: %s", cause, db.first_line(error))
    detail, later = f"Dagyard cannot do that just now. {cause}. Try again in a moment.", {"Retry-After": "5"}
    if "/api/" in request.path:
        return JsonResponse(error_body(503, detail), status=503, headers=later)
    return HttpResponse(render_to_string("503.html", {"detail": detail}), status=503, headers=later)
