"""What every REST endpoint shares."""

from __future__ import annotations

import json
from http import HTTPStatus
from typing import IO, Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.defaults import page_not_found
from rest_framework import serializers
from rest_framework.parsers import JSONParser
from rest_framework.request import Request
from rest_framework.response import Response

from dagyard.errors import InvalidError, ThrottledError, TooLargeError
from dagyard_core.limits import MB

Json = dict[str, Any]
_DEEPEST = 100
_LARGEST_BODY = 32 * MB


class StrictJSONParser(JSONParser):
    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        if len(body := stream.read(_LARGEST_BODY + 1)) > _LARGEST_BODY:
            raise TooLargeError(f"The body is larger than {_LARGEST_BODY // MB} MB.")
        return load_json(body, "The body")


def load_json(text: str | bytes, subject: str) -> Any:
    """JSON that can be stored and written out again, which 1e999 and half of a surrogate pair cannot."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        if _deeper_than(_DEEPEST, value):
            raise RecursionError
    except ValueError as error:
        raise InvalidError(f"{subject} is not valid JSON: {error}.") from None
    except RecursionError:
        raise InvalidError(f"{subject} is nested more than {_DEEPEST} levels deep.") from None
    return value


def _deeper_than(levels: int, value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(_deeper_than(levels - 1, part) for part in parts)


def error_body(status: int, detail: str) -> dict[str, Any]:
    """Clients of Airflow's v1 need all four."""
    return {"detail": detail, "title": HTTPStatus(status).phrase, "status": status, "type": "about:blank"}


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if "/api/" not in request.path:
        return page_not_found(request, exception)
    detail = "Dagyard has no such call. docs/reference/api.md lists those that it has."
    return JsonResponse(error_body(404, detail), status=404)


def validated(serializer: type[serializers.Serializer[Any]], request: Request, **options: Any) -> dict[str, Any]:
    """The request's body."""
    return checked(serializer, request.data, **options)


def checked(serializer: type[serializers.Serializer[Any]], data: Any, **options: Any) -> dict[str, Any]:
    """A field that we do not know is refused, since ignoring it could do the wrong thing."""
    made = serializer(data=data, **options)
    made.is_valid(raise_exception=True)
    if unknown := [name for name in data if name not in made.fields]:
        raise InvalidError(f"Unknown fields: {', '.join(unknown)}. Known are: {', '.join(made.fields) or 'none'}.")
    return dict(made.validated_data)


def sentences(detail: Any) -> str:
    if isinstance(detail, dict):
        unnamed = ("detail", "non_field_errors")
        return " ".join(("" if key in unnamed else f"{key}: ") + sentences(each) for key, each in detail.items())
    return " ".join(map(sentences, detail)) if isinstance(detail, list) else str(detail)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, InvalidError):
        headers = {"Retry-After": str(error.seconds)} if isinstance(error, ThrottledError) else None
        response: Response | None = Response(str(error), error.status, headers=headers)
    else:
        from rest_framework.views import exception_handler  # That module loads our parser, so not before now.

        response = exception_handler(error, context)
    if response is not None:
        response.data = error_body(response.status_code, sentences(response.data))
    return response
