from __future__ import annotations

from typing import Any, cast

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.accounts.models import ApiToken, User
from apps.deployments.services import reading_change
from apps.projects import halting
from apps.projects.access import OrganizationAPIView, ProjectAPIView
from apps.projects.models import Dialect, Project
from apps.projects.selectors import awaiting_deletion, projects_of
from apps.projects.services import project_create, task_memory_set
from dagyard.api import Json
from dagyard.operations import Operation, Shape, begun_deployment, many, texts


class AirflowVersion(serializers.ChoiceField):
    def __init__(self, **options: Any) -> None:
        super().__init__(list(map(str, Dialect.values)), source="dialect", **options)

    def to_internal_value(self, data: Any) -> int:  # type: ignore[override]
        return int(super().to_internal_value(data) or self.fail("invalid_choice", input=data))


class NewProject(Shape):
    slug = serializers.CharField()
    airflow_version = AirflowVersion(allow_null=True, default=None, help_text="Null to have it inferred.")


class ProjectChange(Shape):
    airflow_version = AirflowVersion()
    dags_folder = serializers.CharField(allow_blank=True, help_text="Empty to have it found.")
    task_memory_mb = serializers.IntegerField(allow_null=True, help_text="Null for the server's default.")


class Confirmation(Shape):
    name = serializers.CharField(help_text="The slug of what is to be deleted.")


class ProjectFacts(ProjectChange):
    slug = serializers.CharField()
    airflow_version = AirflowVersion(allow_null=True)


class ChangedProject(ProjectFacts):
    deployment = begun_deployment()


class DeletedProject(Shape):
    slug = serializers.CharField()
    expires_at = serializers.DateTimeField(help_text="Until then it can be restored.")


class Caller(Shape):
    user, organization = serializers.CharField(), serializers.CharField()
    projects = texts(help_text="Each as organization/project.")


class Me(APIView):
    @Operation("Say whose the token is, and what it opens", reply=Caller)
    def get(self, request: Request) -> Json:
        token, user = cast(ApiToken, request.auth), cast(User, request.user)
        projects = projects_of(user).filter(organization=token.organization_id)
        names = [
            f"{each.organization.slug}/{each.slug}"
            for each in (projects.filter(pk=token.project_id) if token.project_id else projects)
        ]
        return {"user": user, "organization": token.organization, "projects": names}


class ProjectList(OrganizationAPIView):
    @Operation("List your projects", reply=many("projects", ProjectFacts))
    def get(self, request: Request) -> Json:
        return {"projects": projects_of(self.standing.user).filter(organization=self.organization)}

    @Operation("Make a project", body=NewProject, reply=ProjectFacts, status=201)
    def post(self, request: Request, body: Json) -> Project:
        return project_create(organization=self.organization, creator=self.standing.user, **body)


class ProjectDetail(ProjectAPIView):
    @Operation("Read the project's settings", reply=ProjectFacts)
    def get(self, request: Request) -> Project:
        return self.project

    @Operation("Change the project's settings", body=ProjectChange, reply=ChangedProject)
    def patch(self, request: Request, body: Json) -> Json:
        if "task_memory_mb" in body:
            task_memory_set(project=self.project, megabytes=body.pop("task_memory_mb"))
        deployment = reading_change(project=self.project, author=self.standing.user, **body) if body else None
        self.project.refresh_from_db()
        return vars(self.project) | {"deployment": deployment}


class ProjectDeletion(ProjectAPIView):
    @Operation("Halt the project, and delete it later", body=Confirmation, reply=DeletedProject)
    def post(self, request: Request, body: Json) -> Project:
        halting.project_delete(self.project, typed=body["name"])
        return Project.objects.get(pk=self.project.pk)


class DeletedProjectList(OrganizationAPIView):
    @Operation("List the projects that wait to be deleted", reply=many("projects", DeletedProject))
    def get(self, request: Request) -> Json:
        return {"projects": awaiting_deletion(self.organization).order_by("slug")}


class ProjectRestoring(OrganizationAPIView):
    @Operation("Restore a project", reply=ProjectFacts)
    def post(self, request: Request, slug: str) -> Project:
        halting.project_restore(project := get_object_or_404(awaiting_deletion(self.organization), slug=slug))
        return project
