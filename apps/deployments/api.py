from __future__ import annotations

from typing import Any, cast

from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.deployments import services
from apps.deployments.missing import needs_of
from apps.deployments.models import Deployment
from apps.projects.access import ProjectAPIView
from dagyard.api import validated
from dagyard.errors import ConflictError

_ROLLBACK_SECONDS = 60


class Upload(serializers.Serializer[Any]):
    archive = serializers.FileField(
        allow_empty_file=True, error_messages={"required": "Send a zip, a tar or a .py file in this multipart field."}
    )
    strict = serializers.BooleanField(default=False)


def _summary(deployment: Deployment) -> dict[str, Any]:
    names = ("number", "status", "origin", "commit", "created_at")
    return {name: getattr(deployment, name) for name in names} | {
        "author": deployment.author and deployment.author.email
    }


def describe_deployment(deployment: Deployment) -> dict[str, Any]:
    build, is_active = deployment.build(), deployment.status == Deployment.Status.ACTIVE
    return _summary(deployment) | {
        "errors": deployment.errors(),
        "warnings": deployment.warnings,
        "airflow_version": str(deployment.dialect),
        "dags_folder": deployment.dags_folder,
        "python": deployment.locked.python,
        "packages": deployment.locked.versions(),
        "log": build.log,
        "ignored_settings": build.ignored_settings,
        "file_changes": build.files_changed(),
        "dag_changes": build.dag_changes or {},
        "missing": [need._asdict() for need in needs_of(deployment)] if is_active else [],
    }


class DeploymentList(ProjectAPIView):
    parser_classes = [MultiPartParser]

    def get(self, request: Request) -> Response:
        newest = Deployment.objects.select_related("author").order_by("-number")[:100]
        return Response({"deployments": list(map(_summary, newest))})

    def post(self, request: Request) -> Response:
        body, author = validated(Upload, request), cast(User, request.user)
        deployment = services.deployment_from_archive(
            project=self.project, upload=body["archive"], author=author, is_strict=body["strict"]
        )
        return Response(describe_deployment(deployment), 202)


class DeploymentDetail(ProjectAPIView):
    def get(self, request: Request, number: int) -> Response:
        return Response(describe_deployment(get_object_or_404(Deployment, number=number)))


class Activation(ProjectAPIView):
    def post(self, request: Request, number: int) -> Response:
        services.deployment_restore(deployment := get_object_or_404(Deployment, number=number))
        has_ended = services.deployment_wait(deployment, _ROLLBACK_SECONDS)
        if has_ended and deployment.status != Deployment.Status.ACTIVE:
            raise ConflictError(deployment.failure or "A later deployment took its place.")
        return Response(describe_deployment(deployment), 200 if has_ended else 202)
