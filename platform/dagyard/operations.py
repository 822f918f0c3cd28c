"""Declaring a call of Dagyard's own API. One declaration checks its input, shapes its reply and gives its schema."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from django.db.models import QuerySet
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dagyard.api import checked, validated

Shape = serializers.Serializer[Any]
Handler = Callable[..., Any]


class Nothing(Shape):
    pass


@dataclass(frozen=True)
class Operation:
    """Decorates a handler, which gets `body` and `query` as keywords if they are declared.

    What it returns is written through `reply`. It may instead return a response of its own.
    """

    summary: str
    body: type[Shape] | None = None
    query: type[Shape] | None = None
    reply: type[Shape] | None = None
    status: int = 200  # With neither a reply nor a download, it is 204.
    other_status: int | None = None  # That the same reply may also come with.
    download: tuple[str, ...] = ()  # The media types of a reply that is a file.

    def __call__(self, handler: Handler) -> Handler:
        @functools.wraps(handler)
        def handle(view: Any, request: Request, **arguments: Any) -> HttpResponseBase:
            query = checked(self.query or Nothing, request.query_params.dict())
            if self.query:
                arguments["query"] = query
            if self.body:
                arguments["body"] = validated(self.body, request, partial=request.method == "PATCH")
            if isinstance(result := handler(view, request, **arguments), HttpResponseBase):
                return result
            return Response(self.reply(result).data, self.status) if self.reply else Response(status=204)

        vars(handle)["operation"] = self
        return handle


def many(key: str, item: type[Shape], *, paged: bool = False) -> type[Shape]:
    """An object that has a list of them under that key."""
    fields = {key: item(many=True), **({"total_entries": serializers.IntegerField()} if paged else {})}
    return cast(type[Shape], type(f"{item.__name__}List", (serializers.Serializer,), fields))


def texts(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


def begun_deployment() -> serializers.IntegerField:
    return serializers.IntegerField(source="deployment.number", allow_null=True, help_text="If the change began one.")


class Page(Shape):
    limit = serializers.IntegerField(default=100, min_value=1, max_value=100)
    offset = serializers.IntegerField(default=0, min_value=0, max_value=10**9)


def page(key: str, rows: QuerySet[Any], query: dict[str, Any]) -> dict[str, Any]:
    return {key: rows[query["offset"] : query["offset"] + query["limit"]], "total_entries": rows.count()}
