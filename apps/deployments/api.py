from __future__ import annotations

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.deployments import missing, services
from apps.deployments.models import Deployment
from apps.projects.access import ProjectAPIView
from apps.projects.api import AirflowVersion
from dagyard.api import Json
from dagyard.errors import ConflictError
from dagyard.operations import Operation, Page, Shape, many, page, texts

_ROLLBACK_SECONDS = 60


class Upload(Shape):
    archive = serializers.FileField(
        allow_empty_file=True,
        help_text="A zip, a tar or one .py file. It replaces all files.",
        error_messages={"required": "Send a zip, a tar or a .py file in this multipart field."},
    )
    strict = serializers.BooleanField(default=False, help_text="Fail, rather than go live with a new import error.")


class Commit(Shape):
    sha, author, subject = (serializers.CharField() for _ in range(3))


class FileError(Shape):
    file, message = serializers.CharField(), serializers.CharField()
    line = serializers.IntegerField(allow_null=True)


class Need(Shape):
    kind = serializers.ChoiceField(["variable", "connection", "environment"])
    name, file = serializers.CharField(), serializers.CharField()
    stops_import = serializers.BooleanField()


class DeploymentSummary(Shape):
    number = serializers.IntegerField()
    status = serializers.ChoiceField(Deployment.Status.values)
    origin = serializers.CharField()
    commit = Commit(allow_null=True)
    created_at = serializers.DateTimeField()
    author = serializers.CharField(allow_null=True)


class DeploymentFacts(DeploymentSummary):
    errors = FileError(many=True)  # type: ignore[assignment]
    warnings, ignored_settings = texts(), texts()
    airflow_version = AirflowVersion()
    dags_folder, python, log = (serializers.CharField() for _ in range(3))
    packages = serializers.DictField(child=serializers.CharField(), help_text="Versions, by name.")
    file_changes = serializers.DictField(child=serializers.CharField(), help_text="added, removed or changed, by path.")
    dag_changes = serializers.DictField(child=texts(), help_text="What going live did, by DAG.")
    missing = Need(many=True, help_text="What its code asks for and the project lacks.")


def describe_deployment(deployment: Deployment) -> Json:
    build, is_active = deployment.build(), deployment.status == Deployment.Status.ACTIVE
    return vars(deployment) | {
        "author": deployment.author,
        "errors": deployment.errors(),
        "python": deployment.locked.python,
        "packages": deployment.locked.versions(),
        "log": build.log,
        "ignored_settings": build.ignored_settings,
        "file_changes": build.files_changed(),
        "dag_changes": build.dag_changes or {},
        "missing": missing.needs_of(deployment) if is_active else [],
    }


class DeploymentList(ProjectAPIView):
    parser_classes = [MultiPartParser]

    @Operation("List deployments, newest first", query=Page, reply=many("deployments", DeploymentSummary, paged=True))
    def get(self, request: Request, query: Json) -> Json:
        return page("deployments", Deployment.objects.select_related("author").order_by("-number"), query)

    @Operation("Deploy an archive", body=Upload, reply=DeploymentFacts, status=202)
    def post(self, request: Request, body: Json) -> Json:
        deployment = services.deployment_from_archive(
            project=self.project, upload=body["archive"], author=self.standing.user, is_strict=body["strict"]
        )
        return describe_deployment(deployment)


class DeploymentDetail(ProjectAPIView):
    @Operation("Read a deployment", reply=DeploymentFacts)
    def get(self, request: Request, number: int) -> Json:
        return describe_deployment(get_object_or_404(Deployment, number=number))


class Activation(ProjectAPIView):
    @Operation("Roll back to a deployment", reply=DeploymentFacts, other_status=202)
    def post(self, request: Request, number: int) -> Response:
        """It answers 200 once that is active, or 202 if it takes over a minute."""
        services.deployment_restore(deployment := get_object_or_404(Deployment, number=number))
        has_ended = services.deployment_wait(deployment, _ROLLBACK_SECONDS)
        if has_ended and deployment.status != Deployment.Status.ACTIVE:
            raise ConflictError(deployment.failure or "A later deployment took its place.")
        return Response(DeploymentFacts(describe_deployment(deployment)).data, 200 if has_ended else 202)
