from __future__ import annotations

from typing import Any, cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.previews import services
from apps.projects.access import ProjectAPIView
from apps.projects.models import Project
from apps.repositories.services import repository_of
from dagyard.api import validated


def _names() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(trim_whitespace=False), required=False)


class PreviewBody(serializers.Serializer[Any]):
    branch = serializers.CharField(required=False, allow_blank=True)
    hours = serializers.FloatField(required=False, min_value=0.0001, max_value=services.MOST_HOURS)
    private_index = serializers.BooleanField(required=False)
    variables, connections, environment = _names(), _names(), _names()


def _describe(preview: Project) -> dict[str, Any]:
    repository = repository_of(preview)
    return {
        "name": services.name_of(preview),
        "slug": preview.slug,
        "branch": repository and repository.branch,
        "expires_at": preview.expires_at,
    }


class PreviewList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response({"previews": list(map(_describe, services.previews_of(self.project)))})


class PreviewDetail(ProjectAPIView):
    def put(self, request: Request, name: str) -> Response:
        body, author = validated(PreviewBody, request), cast(User, request.user)
        preview, deployment = services.preview_set(project=self.project, author=author, name=name, **body)
        return Response(_describe(preview) | {"deployment": deployment and deployment.number})

    def delete(self, request: Request, name: str) -> Response:
        services.preview_remove(services.preview_get(self.project, name))
        return Response(status=204)
