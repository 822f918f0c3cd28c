from __future__ import annotations

from typing import Any, cast

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.deployments.models import Deployment
from apps.environments import services
from apps.projects.access import ProjectAPIView
from apps.vault.models import EnvironmentVariable
from apps.vault.services import secret_delete
from dagyard.api import validated


class SetupChange(serializers.Serializer[Any]):
    python = serializers.CharField(allow_blank=True)
    programs = serializers.ListField(child=serializers.CharField(), max_length=100)
    requirements_file = serializers.CharField(allow_blank=True, max_length=1000)
    packages = serializers.ListField(child=serializers.CharField(max_length=1000), max_length=1000)
    index_url = serializers.CharField(allow_blank=True, max_length=4000)
    certificates = serializers.CharField(allow_blank=True, max_length=500_000)


class Acceptance(serializers.Serializer[Any]):
    accept = serializers.ListField(child=serializers.CharField(trim_whitespace=False))


class VariableBody(serializers.Serializer[Any]):
    value = serializers.CharField(allow_blank=True, trim_whitespace=False)
    secret = serializers.BooleanField(default=False)


class _SetupView(ProjectAPIView):
    def describe(self, deployment: Deployment | None = None) -> Response:
        self.project.refresh_from_db()
        choices = services.choices_of(self.project)
        return Response(
            vars(choices)
            | {
                "index_url": services.shown_index(choices),
                "suggestions": [each._asdict() for each in services.suggestions(self.project)],
                "not_applied": services.container_setup().not_applied,
                "deployment": deployment and deployment.number,
            }
        )


class SetupDetail(_SetupView):
    def get(self, request: Request) -> Response:
        return self.describe()

    def patch(self, request: Request) -> Response:
        body = validated(SetupChange, request, partial=True)
        changes = {name: tuple(value) if isinstance(value, list) else value for name, value in body.items()}
        return self.describe(services.choices_change(project=self.project, author=cast(User, request.user), **changes))


class Suggestions(_SetupView):
    def post(self, request: Request) -> Response:
        accepted, author = validated(Acceptance, request)["accept"], cast(User, request.user)
        return self.describe(services.suggestions_accept(project=self.project, author=author, accepted=accepted))


def _describe(variable: services.Variable) -> dict[str, Any]:
    return {
        "name": variable.name,
        "value": variable.shown,
        "secret": variable.is_secret,
        "ignored_setting": variable.is_ignored_setting,
    }


class VariableList(ProjectAPIView):
    def get(self, request: Request) -> Response:
        return Response({"variables": list(map(_describe, services.variables_of(self.project)))})


class VariableDetail(ProjectAPIView):
    def put(self, request: Request, name: str) -> Response:
        body = validated(VariableBody, request)
        return Response(
            _describe(
                services.variable_set(project=self.project, name=name, text=body["value"], is_secret=body["secret"])
            )
        )

    def delete(self, request: Request, name: str) -> Response:
        if not secret_delete(EnvironmentVariable, project=self.project, key=name):
            raise Http404(f"The project has no environment variable {name}.")
        return Response(status=204)
