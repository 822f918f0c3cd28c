from __future__ import annotations

from typing import Any, cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.models import ApiToken, User
from apps.deployments.services import reading_change
from apps.projects.access import OrganizationAPIView, ProjectAPIView
from apps.projects.models import Dialect, Project
from apps.projects.selectors import projects_of
from apps.projects.services import project_create, task_memory_set
from dagyard.api import validated


class NewProject(serializers.Serializer[Any]):
    slug = serializers.CharField()
    airflow_version = serializers.ChoiceField(Dialect.values, allow_null=True, default=None)


class ProjectChange(serializers.Serializer[Any]):
    airflow_version = serializers.ChoiceField(Dialect.values, source="dialect")
    dags_folder = serializers.CharField(allow_blank=True)
    task_memory_mb = serializers.IntegerField(allow_null=True)


def _describe(project: Project) -> dict[str, Any]:
    return {
        "slug": project.slug,
        "airflow_version": project.dialect and str(project.dialect),
        "dags_folder": project.dags_folder,
        "task_memory_mb": project.task_memory_mb,
    }


class Me(APIView):
    def get(self, request: Request) -> Response:
        token, user = cast(ApiToken, request.auth), cast(User, request.user)
        projects = projects_of(user).filter(organization=token.organization_id)
        names = [
            f"{each.organization.slug}/{each.slug}"
            for each in (projects.filter(pk=token.project_id) if token.project_id else projects)
        ]
        return Response({"user": str(user), "organization": token.organization.slug, "projects": names})


class ProjectList(OrganizationAPIView):
    def get(self, request: Request) -> Response:
        projects = projects_of(self.standing.user).filter(organization=self.organization)
        return Response({"projects": [_describe(project) for project in projects]})

    def post(self, request: Request) -> Response:
        body = validated(NewProject, request)
        project = project_create(
            organization=self.organization,
            slug=body["slug"],
            dialect=body["airflow_version"],
            creator=self.standing.user,
        )
        return Response(_describe(project), 201)


class ProjectDetail(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response(_describe(self.project))

    def patch(self, request: Request) -> Response:
        changes = validated(ProjectChange, request, partial=True)
        if "task_memory_mb" in changes:
            task_memory_set(project=self.project, megabytes=changes.pop("task_memory_mb"))
        deployment = reading_change(project=self.project, author=self.standing.user, **changes) if changes else None
        self.project.refresh_from_db()
        return Response(_describe(self.project) | {"deployment": deployment and deployment.number})
