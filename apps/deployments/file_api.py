"""Reading a deployment's files, and changing one of the project's."""

from __future__ import annotations

from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.request import Request

from apps.deployments import edits, trees
from apps.deployments.api import DeploymentFacts, describe_deployment
from apps.deployments.models import Deployment
from apps.deployments.services import newest_deployment
from apps.projects.access import ProjectAPIView
from dagyard.api import Json
from dagyard.operations import Operation, Shape, texts


class Paths(Shape):
    paths = texts()


class Expectation(Shape):
    sha256 = serializers.RegexField(
        "^([0-9a-f]{64})?$",
        required=False,
        allow_blank=True,
        help_text="Of the file as you read it, or empty for a new one. If it is otherwise now, the answer is 409.",
    )


class Edit(Expectation):
    text = serializers.CharField(allow_blank=True, trim_whitespace=False)
    strict = serializers.BooleanField(default=True, help_text="Fail, rather than go live with a new import error.")


def _paths(deployment: Deployment) -> list[str]:
    return edits.paths_of(deployment) if deployment.digest else []


class DeployedPaths(ProjectAPIView):
    @Operation("List a deployment's files", reply=Paths)
    def get(self, request: Request, number: int) -> Json:
        return {"paths": _paths(get_object_or_404(Deployment, number=number))}


class DeployedFile(ProjectAPIView):
    @Operation("Download one of a deployment's files", download=("application/octet-stream",))
    def get(self, request: Request, number: int, path: str) -> FileResponse:
        if path not in _paths(deployment := get_object_or_404(Deployment, number=number)):
            raise Http404(f"The deployment has no file {path}.")
        file = (trees.fetch(deployment.archive, deployment.digest) / path).open("rb")
        return FileResponse(file, as_attachment=True, content_type="application/octet-stream")


class Editing(ProjectAPIView):
    def save(self, path: str, given: Json) -> Json:
        newest, text = newest_deployment(), given.get("text")
        present = edits.content_of(newest if newest and newest.digest else None, edits.checked_path(path))
        if text is None and present is None:
            raise Http404(f"The project has no file {path}.")
        deployment = edits.file_save(
            project=self.project,
            author=self.standing.user,
            path=path,
            text=text,
            opened=given.get("sha256", edits.fingerprint(present)),
            is_strict=given.get("strict", False),
        )
        return describe_deployment(deployment)

    @Operation("Write one file, and deploy it with the rest", body=Edit, reply=DeploymentFacts, status=202)
    def put(self, request: Request, path: str, body: Json) -> Json:
        return self.save(path, body)

    @Operation("Delete one file, and deploy the rest", query=Expectation, reply=DeploymentFacts, status=202)
    def delete(self, request: Request, path: str, query: Json) -> Json:
        return self.save(path, query)
