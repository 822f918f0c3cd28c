from __future__ import annotations

from django.http import Http404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request

from apps.projects.access import ProjectAPIView
from apps.vault import secret_files
from apps.vault.models import SecretFile
from apps.vault.services import secret_delete
from dagyard.api import Json
from dagyard.operations import Operation, Shape, texts


class FileBody(Shape):
    path = serializers.CharField()
    file = serializers.FileField(allow_empty_file=True)


class SecretFiles(Shape):
    secret_files = texts()


class SecretFilePath(Shape):
    path = serializers.CharField(source="key", help_text="In full, as tasks know it.")


class FileList(ProjectAPIView):
    parser_classes = (MultiPartParser,)

    @Operation("List the secret files", reply=SecretFiles)
    def get(self, request: Request) -> Json:
        return {"secret_files": SecretFile.objects.order_by("key").values_list("key", flat=True)}

    @Operation("Store a secret file", body=FileBody, reply=SecretFilePath)
    def post(self, request: Request, body: Json) -> SecretFile:
        content = body["file"].read(secret_files.MOST_BYTES + 1)
        return secret_files.file_save(project=self.project, path=body["path"], content=content)


class FileDetail(ProjectAPIView):
    @Operation("Delete a secret file")
    def delete(self, request: Request, path: str) -> None:
        if not secret_delete(SecretFile, project=self.project, key=f"/{path}"):
            raise Http404(f"The project has no secret file /{path}.")
