from __future__ import annotations

from rest_framework import serializers
from rest_framework.request import Request

from apps.audit.services import entries_search
from apps.projects.access import OrganizationAPIView
from dagyard.api import Json
from dagyard.operations import Operation, Shape, many


class Search(Shape):
    q = serializers.CharField(default="", allow_blank=True, help_text="Words that an entry must all hold.")
    before = serializers.IntegerField(required=False, help_text="The id of the last entry of the page before.")
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class AuditEntry(Shape):
    id = serializers.IntegerField()
    created_at = serializers.DateTimeField()
    project, actor, address, action, detail = (serializers.CharField() for _ in range(5))


class AuditLog(OrganizationAPIView):
    @Operation("Search the audit log, newest first", query=Search, reply=many("entries", AuditEntry))
    def get(self, request: Request, query: Json) -> Json:
        return {"entries": entries_search(self.organization, query["q"], query.get("before"))[: query["limit"]]}
