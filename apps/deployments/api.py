from __future__ import annotations

from typing import Any, cast

from django.shortcuts import get_object_or_404
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.deployments import services
from apps.deployments.models import Deployment
from apps.projects.access import ProjectAPIView


def _describe(deployment: Deployment) -> dict[str, Any]:
    build = deployment.build()
    return {
        "number": deployment.number,
        "status": deployment.status,
        "errors": deployment.errors(),
        "warnings": deployment.warnings,
        "airflow_version": str(deployment.dialect),
        "dags_folder": deployment.dags_folder,
        "python": deployment.locked.python,
        "packages": deployment.locked.versions(),
        "log": build.log,
        "ignored_settings": build.ignored_settings,
        "created_at": deployment.created_at,
    }


class DeploymentList(ProjectAPIView):
    parser_classes = [MultiPartParser]

    def post(self, request: Request) -> Response:
        upload, author = request.FILES.get("archive"), cast(User, request.user)
        return Response(
            _describe(services.deployment_from_upload(project=self.project, upload=upload, author=author)), 202
        )


class DeploymentDetail(ProjectAPIView):
    def get(self, request: Request, number: int) -> Response:
        return Response(_describe(get_object_or_404(Deployment, number=number)))
