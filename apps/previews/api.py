from __future__ import annotations

from rest_framework import serializers
from rest_framework.request import Request

from apps.previews import services
from apps.projects.access import ProjectAPIView
from apps.projects.models import Project
from apps.repositories.services import repository_of
from dagyard.api import Json
from dagyard.operations import Operation, Shape, begun_deployment, many


def _names() -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(trim_whitespace=False), required=False)


class PreviewBody(Shape):
    branch = serializers.CharField(required=False, allow_blank=True)
    hours = serializers.FloatField(required=False, min_value=0.0001, max_value=services.MOST_HOURS)
    private_index = serializers.BooleanField(required=False)
    variables, connections, environment = _names(), _names(), _names()


class Preview(Shape):
    name = serializers.CharField()
    slug = serializers.CharField(help_text="A preview is a project, under this.")
    branch = serializers.CharField(allow_null=True)
    expires_at = serializers.DateTimeField(allow_null=True)


class ChangedPreview(Preview):
    deployment = begun_deployment()


def _describe(preview: Project) -> Json:
    repository = repository_of(preview)
    return {
        "name": services.name_of(preview),
        "slug": preview.slug,
        "branch": repository and repository.branch,
        "expires_at": preview.expires_at,
    }


class PreviewList(ProjectAPIView):
    @Operation("List the previews", reply=many("previews", Preview))
    def get(self, request: Request) -> Json:
        return {"previews": list(map(_describe, services.previews_of(self.project)))}


class PreviewDetail(ProjectAPIView):
    @Operation("Make or change a preview", body=PreviewBody, reply=ChangedPreview)
    def put(self, request: Request, name: str, body: Json) -> Json:
        """The lists name the secrets that it gets from its project."""
        preview, deployment = services.preview_set(project=self.project, author=self.standing.user, name=name, **body)
        return _describe(preview) | {"deployment": deployment}

    @Operation("Remove a preview")
    def delete(self, request: Request, name: str) -> None:
        services.preview_remove(services.preview_get(self.project, name))
