from __future__ import annotations

from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.projects.access import ProjectAPIView
from apps.vault import secret_files
from apps.vault.models import SecretFile
from apps.vault.services import secret_delete
from dagyard.api import validated


class FileBody(serializers.Serializer[Any]):
    path = serializers.CharField()
    file = serializers.FileField(allow_empty_file=True)


class FileList(ProjectAPIView):
    parser_classes = (MultiPartParser,)

    def get(self, request: Request) -> Response:
        return Response({"secret_files": list(SecretFile.objects.order_by("key").values_list("key", flat=True))})

    def post(self, request: Request) -> Response:
        body = validated(FileBody, request)
        content = body["file"].read(secret_files.MOST_BYTES + 1)
        return Response({"path": secret_files.file_save(project=self.project, path=body["path"], content=content).key})


class FileDetail(ProjectAPIView):
    def delete(self, request: Request, path: str) -> Response:
        if not secret_delete(SecretFile, project=self.project, key=f"/{path}"):
            raise Http404(f"The project has no secret file /{path}.")
        return Response(status=204)
