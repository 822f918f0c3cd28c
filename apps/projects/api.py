from __future__ import annotations

from typing import Any, cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.models import User
from apps.deployments.services import reading_change
from apps.projects.access import ProjectAPIView, organization_get
from apps.projects.models import Dialect, Project
from apps.projects.services import project_create
from dagyard.api import validated


class NewProject(serializers.Serializer[Any]):
    slug = serializers.CharField()
    airflow_version = serializers.ChoiceField(Dialect.values, allow_null=True, default=None)


class ProjectChange(serializers.Serializer[Any]):
    airflow_version = serializers.ChoiceField(Dialect.values, source="dialect")
    dags_folder = serializers.CharField(allow_blank=True)


def _describe(project: Project) -> dict[str, Any]:
    return {
        "slug": project.slug,
        "airflow_version": project.dialect and str(project.dialect),
        "dags_folder": project.dags_folder,
    }


class ProjectList(APIView):
    def get(self, request: Request, org: str) -> Response:
        projects = organization_get(cast(User, request.user), org).projects.filter(parent=None).order_by("slug")
        return Response({"projects": [_describe(project) for project in projects]})

    def post(self, request: Request, org: str) -> Response:
        organization, body = organization_get(cast(User, request.user), org), validated(NewProject, request)
        project = project_create(
            organization=organization,
            slug=body["slug"],
            dialect=body["airflow_version"],
            creator=cast(User, request.user),
        )
        return Response(_describe(project), 201)


class ProjectDetail(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response(_describe(self.project))

    def patch(self, request: Request) -> Response:
        changes = validated(ProjectChange, request, partial=True)
        deployment = reading_change(project=self.project, author=cast(User, request.user), **changes)
        self.project.refresh_from_db()
        return Response(_describe(self.project) | {"deployment": deployment and deployment.number})
