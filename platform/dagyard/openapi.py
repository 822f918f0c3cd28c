"""The schema of Dagyard's own API, from each handler's `Operation`. Import it late: drf-spectacular is large."""

from __future__ import annotations

import re
from typing import Any, cast

from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from apps.accounts.permissions import LEAST_ROLE
from dagyard.operations import Operation, Shape

_TOKEN = "token"
_needs: dict[type, Any] = {}  # By view, from its route.


class Error(Shape):
    detail, title, type = (serializers.CharField() for _ in range(3))
    status = serializers.IntegerField()


class DeclaredSchema(AutoSchema):
    @property
    def _declared(self) -> Operation:
        return cast(Operation, getattr(self.view, self.method.lower()).operation)

    def get_operation_id(self) -> str:
        place = re.sub(r"^/api(/orgs/{org}(?=/))?", "", self.path).replace("/projects/{project}", "/project")
        return "_".join(re.findall("[a-z]+", f"{self.method.lower()} {place}"))

    def get_summary(self) -> str:
        return self._declared.summary

    def get_description(self) -> str:  # type: ignore[override]
        role = LEAST_ROLE.get(_needs[type(self.view)].for_method(self.method))
        words = getattr(self.view, self.method.lower()).__doc__
        return " ".join(filter(None, [words and " ".join(words.split()), role and f"It takes the role {role}."]))

    def get_tags(self) -> list[str]:
        return [type(self.view).__module__.split(".")[1]]

    def get_auth(self) -> list[dict[str, Any]]:
        return [{_TOKEN: []}]

    def get_override_parameters(self) -> list[Any]:
        return [self._declared.query] if self._declared.query else []

    def get_request_serializer(self) -> Any:
        return self._declared.body

    def get_response_serializers(self) -> Any:
        declared = self._declared
        replies: dict[Any, Any] = {
            (200, kind): OpenApiTypes.OBJECT if kind == "application/json" else OpenApiTypes.BINARY
            for kind in declared.download
        }
        if declared.reply:
            replies |= dict.fromkeys(filter(None, (declared.status, declared.other_status)), declared.reply)
        return (replies or {204: None}) | {"4XX": Error}

    def _is_list_view(self, serializer: Any = None) -> bool:
        return False


def own_endpoints(endpoints: list[Any]) -> list[Any]:
    own = [each for each in endpoints if each[0].startswith("/api/")]
    _needs.update({view.cls: view.needs for *_, view in own})
    return own


def close_bodies(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A field that a call does not know is refused."""
    for name, schema in result["components"]["schemas"].items():
        if name.endswith("Request"):
            schema["additionalProperties"] = False
    result["components"]["securitySchemes"] = {_TOKEN: {"type": "http", "scheme": "bearer"}}
    return result


def schema() -> dict[str, Any]:
    return cast(dict[str, Any], SchemaGenerator().get_schema(public=True))  # type: ignore[no-untyped-call]
