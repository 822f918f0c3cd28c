from __future__ import annotations

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request

from apps.deployments.models import Deployment
from apps.environments import services
from apps.projects.access import ProjectAPIView
from apps.vault.models import EnvironmentVariable
from apps.vault.services import secret_delete
from dagyard.api import Json
from dagyard.operations import Operation, Shape, begun_deployment, many, texts


class SetupChange(Shape):
    python = serializers.CharField(allow_blank=True)
    programs = serializers.ListField(child=serializers.CharField(), max_length=100)
    requirements_file = serializers.CharField(allow_blank=True, max_length=1000)
    packages = serializers.ListField(child=serializers.CharField(max_length=1000), max_length=1000)
    index_url = serializers.CharField(allow_blank=True, max_length=4000)
    certificates = serializers.CharField(allow_blank=True, max_length=500_000)


class Acceptance(Shape):
    accept = serializers.ListField(child=serializers.CharField(trim_whitespace=False))


class VariableBody(Shape):
    value = serializers.CharField(allow_blank=True, trim_whitespace=False)
    secret = serializers.BooleanField(default=False)


class Suggestion(Shape):
    key, kind, shown = (serializers.CharField() for _ in range(3))
    source = serializers.CharField()  # type: ignore[assignment]


class Setup(SetupChange):
    suggestions = Suggestion(many=True, help_text="What the project's container files ask for.")
    not_applied = texts()
    deployment = begun_deployment()


class Variable(Shape):
    name, value = serializers.CharField(), serializers.CharField(source="shown")
    secret = serializers.BooleanField(source="is_secret")
    ignored_setting = serializers.BooleanField(source="is_ignored_setting")


class _SetupView(ProjectAPIView):
    def describe(self, deployment: Deployment | None = None) -> Json:
        self.project.refresh_from_db()
        choices = services.choices_of(self.project)
        return vars(choices) | {
            "index_url": services.shown_index(choices),
            "suggestions": list(services.suggestions(self.project)),
            "not_applied": services.container_setup().not_applied,
            "deployment": deployment,
        }


class SetupDetail(_SetupView):
    @Operation("Read the Python, packages and programs", reply=Setup)
    def get(self, request: Request) -> Json:
        return self.describe()

    @Operation("Change the Python, packages or programs", body=SetupChange, reply=Setup)
    def patch(self, request: Request, body: Json) -> Json:
        changes = {name: tuple(value) if isinstance(value, list) else value for name, value in body.items()}
        return self.describe(services.choices_change(project=self.project, author=self.standing.user, **changes))


class Suggestions(_SetupView):
    @Operation("Accept suggestions, by their keys", body=Acceptance, reply=Setup)
    def post(self, request: Request, body: Json) -> Json:
        author = self.standing.user
        return self.describe(services.suggestions_accept(project=self.project, author=author, accepted=body["accept"]))


class VariableList(ProjectAPIView):
    @Operation("List the environment variables", reply=many("variables", Variable))
    def get(self, request: Request) -> Json:
        return {"variables": services.variables_of(self.project)}


class VariableDetail(ProjectAPIView):
    @Operation("Set an environment variable", body=VariableBody, reply=Variable)
    def put(self, request: Request, name: str, body: Json) -> services.Variable:
        return services.variable_set(project=self.project, name=name, text=body["value"], is_secret=body["secret"])

    @Operation("Delete an environment variable")
    def delete(self, request: Request, name: str) -> None:
        if not secret_delete(EnvironmentVariable, project=self.project, key=name):
            raise Http404(f"The project has no environment variable {name}.")
