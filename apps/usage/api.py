from __future__ import annotations

from django.conf import settings
from rest_framework import serializers
from rest_framework.request import Request

from apps.projects.access import OrganizationAPIView
from apps.usage.services import usage_of
from dagyard.api import Json
from dagyard.operations import Operation, Shape


class Month(Shape):
    month = serializers.DateField(help_text="Its first day.")
    project = serializers.CharField()
    task_seconds = serializers.FloatField()
    stored_bytes = serializers.IntegerField(help_text="The most that was measured.")


class Usage(Shape):
    quotas = serializers.DictField(child=serializers.IntegerField(), help_text=", ".join(settings.QUOTAS))
    stored_bytes = serializers.IntegerField()
    months = Month(many=True)


class UsageDetail(OrganizationAPIView):
    @Operation("Read the quotas, and usage by month and project", reply=Usage)
    def get(self, request: Request) -> Json:
        return {
            "quotas": {name: self.organization.quota(name) for name in settings.QUOTAS},
            "stored_bytes": self.organization.stored_bytes,
            "months": usage_of(self.organization),
        }
