from __future__ import annotations

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request

from apps.moving import formats, history
from apps.moving.exporting import export
from apps.moving.importing import items_import
from apps.moving.models import HistoryImport
from apps.projects.access import ProjectAPIView
from dagyard.api import Json
from dagyard.operations import Operation, Shape, many


class ImportBody(Shape):
    file = serializers.FileField(allow_empty_file=True)
    kind = serializers.ChoiceField(formats.KINDS, required=False)
    overwrite = serializers.BooleanField(default=False)
    dry_run = serializers.BooleanField(default=False)


class HistoryBody(Shape):
    url = serializers.CharField(max_length=2000)
    paused = serializers.ChoiceField(HistoryImport.Paused.values)
    runs = serializers.IntegerField(required=False, min_value=1, max_value=history.MOST_RUNS)
    user, password, token = (
        serializers.CharField(required=False, trim_whitespace=False, max_length=10_000) for _ in range(3)
    )


class ImportedItem(Shape):
    kind, name, effect, detail = (serializers.CharField() for _ in range(4))


class ImportedDag(Shape):
    runs = serializers.IntegerField()
    is_paused = serializers.BooleanField()
    problem = serializers.CharField()


class History(Shape):
    id = serializers.IntegerField()
    url, failure = serializers.CharField(), serializers.CharField()
    status = serializers.ChoiceField(["running", "success", "failed"])
    dags = serializers.DictField(child=ImportedDag())


class Import(ProjectAPIView):
    parser_classes = [MultiPartParser]

    @Operation(
        "Import Variables, Connections, pools or a .env file", body=ImportBody, reply=many("items", ImportedItem)
    )
    def post(self, request: Request, body: Json) -> Json:
        file = body.pop("file")
        items = formats.read(file.read(formats.MOST_BYTES + 1), file.name, body.pop("kind", ""))
        return {"items": items_import(project=self.project, items=items, **body)}


class Export(ProjectAPIView):
    @Operation("Export secrets, in the clear", download=("application/json", "text/plain"))
    def get(self, request: Request, kind: str) -> HttpResponse:
        """A kind is variables, connections, pools or environment."""
        return export(project=self.project, request=request._request, kind=kind)


def _describe(wish: HistoryImport) -> Json:
    return {"id": wish.pk, "url": wish.url, "status": wish.status, "failure": wish.failure, "dags": wish.report or {}}


class HistoryList(ProjectAPIView):
    @Operation("Bring the runs of another Airflow", body=HistoryBody, reply=History, status=202)
    def post(self, request: Request, body: Json) -> Json:
        return _describe(history.history_request(project=self.project, **body))


class HistoryDetail(ProjectAPIView):
    @Operation("Read how bringing the runs went", reply=History)
    def get(self, request: Request, pk: int) -> Json:
        return _describe(get_object_or_404(HistoryImport, pk=pk))
