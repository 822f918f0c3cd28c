"""What every REST endpoint shares."""

from __future__ import annotations

from http import HTTPStatus
from typing import Any

from django.core.exceptions import RequestDataTooBig
from rest_framework import serializers, views
from rest_framework.request import Request
from rest_framework.response import Response

from dagyard.errors import InvalidError


def validated(serializer: type[serializers.Serializer[Any]], request: Request, **options: Any) -> dict[str, Any]:
    """The request's body. A field that we do not know is refused, since ignoring it could do the wrong thing."""
    made = serializer(data=request.data, **options)
    made.is_valid(raise_exception=True)
    if unknown := [name for name in request.data if name not in made.fields]:
        raise InvalidError(f"Unknown fields: {', '.join(unknown)}. This call takes: {', '.join(made.fields)}.")
    return dict(made.validated_data)


def _sentences(detail: Any) -> str:
    if isinstance(detail, dict):
        unnamed = ("detail", "non_field_errors")
        return " ".join(("" if key in unnamed else f"{key}: ") + _sentences(each) for key, each in detail.items())
    return " ".join(map(_sentences, detail)) if isinstance(detail, list) else str(detail)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Every error has `detail` as one text. `title` and `status` are what clients of Airflow's v1 read."""
    if isinstance(error, InvalidError):
        response: Response | None = Response(str(error), error.status)
    elif isinstance(error, RequestDataTooBig):
        response = Response("The request's body is too large.", 413)
    else:
        response = views.exception_handler(error, context)
    if response is not None:
        status = HTTPStatus(response.status_code)
        response.data = {"detail": _sentences(response.data), "title": status.phrase, "status": status.value}
    return response
