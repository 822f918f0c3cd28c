from __future__ import annotations

from django.http import FileResponse
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request

from apps.audit.services import note_detail
from apps.disks import services
from apps.projects.access import ProjectAPIView
from dagyard.api import Json
from dagyard.operations import Operation, Shape
from dagyard_sandbox import disk


class DiskPath(Shape):
    path = serializers.CharField(trim_whitespace=False, help_text="As tasks know it, such as /data/in/orders.csv.")


class DiskUpload(DiskPath):
    file = serializers.FileField(allow_empty_file=True)


class DiskEntry(Shape):
    name = serializers.CharField()
    kind = serializers.ChoiceField(["folder", "file", "link", "other"])
    size = serializers.IntegerField()
    changed_at = serializers.DateTimeField()


class DiskFolder(Shape):
    entries = DiskEntry(many=True)
    is_cut = serializers.BooleanField(help_text=f"Only {disk.MOST_LISTED:,} entries are listed.")


def _split(given: Json) -> tuple[str, str]:
    folder, _, name = given["path"].rstrip("/").rpartition("/")
    return folder, name


class Disk(ProjectAPIView):
    @Operation("List a folder of the disk", query=DiskPath, reply=DiskFolder)
    def get(self, request: Request, query: Json) -> Json:
        with services.reading(self.project, query["path"].rstrip("/")) as inside:
            found = disk.entries(inside)
        entries = [each._asdict() | {"changed_at": services.changed_at(each)} for each in found]
        return {"entries": entries, "is_cut": len(entries) == disk.MOST_LISTED}

    @Operation("Make a folder on the disk", body=DiskPath, reply=DiskPath, status=201)
    def post(self, request: Request, body: Json) -> Json:
        folder, name = _split(body)
        with services.changing(self.project, folder, adds=False) as inside:
            disk.make_folder(inside, name)
        return body

    @Operation("Delete a file, or a folder and all that is in it", query=DiskPath)
    def delete(self, request: Request, query: Json) -> None:
        folder, name = _split(query)
        with services.changing(self.project, folder, adds=False) as inside:
            disk.delete(inside, name)
        note_detail(request._request, query["path"])


class DiskFile(ProjectAPIView):
    parser_classes = [MultiPartParser]

    @Operation("Download a file from the disk", query=DiskPath, download=("application/octet-stream",))
    def get(self, request: Request, query: Json) -> FileResponse:
        return services.download(self.project, *_split(query))

    @Operation("Write a file to the disk", body=DiskUpload, reply=DiskPath)
    def put(self, request: Request, body: Json) -> Json:
        folder, name = _split(body)
        with services.changing(self.project, folder, adds=True) as inside:
            disk.write(inside, name, body["file"].chunks())
        return body
