from __future__ import annotations

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.moving import formats, history
from apps.moving.exporting import export
from apps.moving.importing import items_import
from apps.moving.models import HistoryImport
from apps.projects.access import ProjectAPIView
from dagyard.api import validated


class ImportBody(serializers.Serializer[Any]):
    file = serializers.FileField(allow_empty_file=True)
    kind = serializers.ChoiceField(formats.KINDS, default="")
    overwrite = serializers.BooleanField(default=False)
    dry_run = serializers.BooleanField(default=False)


class HistoryBody(serializers.Serializer[Any]):
    url = serializers.CharField(max_length=2000)
    paused = serializers.ChoiceField(HistoryImport.Paused.values)
    runs = serializers.IntegerField(required=False, min_value=1, max_value=history.MOST_RUNS)
    user, password, token = (
        serializers.CharField(required=False, trim_whitespace=False, max_length=10_000) for _ in range(3)
    )


class Import(ProjectAPIView):
    parser_classes = [MultiPartParser]

    def post(self, request: Request) -> Response:
        body = validated(ImportBody, request)
        file = body.pop("file")
        items = formats.read(file.read(formats.MOST_BYTES + 1), file.name, body.pop("kind"))
        return Response({"items": [each._asdict() for each in items_import(project=self.project, items=items, **body)]})


class Export(ProjectAPIView):
    def get(self, request: Request, kind: str) -> HttpResponse:
        return export(project=self.project, request=request._request, kind=kind)


def _describe(wish: HistoryImport) -> dict[str, Any]:
    return {"id": wish.pk, "url": wish.url, "status": wish.status, "failure": wish.failure, "dags": wish.report or {}}


class HistoryList(ProjectAPIView):
    def post(self, request: Request) -> Response:
        return Response(
            _describe(history.history_request(project=self.project, **validated(HistoryBody, request))), 202
        )


class HistoryDetail(ProjectAPIView):
    def get(self, request: Request, pk: int) -> Response:
        return Response(_describe(get_object_or_404(HistoryImport, pk=pk)))
