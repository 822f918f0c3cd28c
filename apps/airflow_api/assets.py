"""Assets, which v1 calls datasets."""

from __future__ import annotations

from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, PartitionKey, compared, containing, one_of, ranges
from apps.assets import services
from apps.assets.models import Asset, AssetEvent
from apps.runs.selectors import run_get
from dagyard.api import validated
from dagyard_core.wire import AssetUpdate


class DatasetEventBody(serializers.Serializer[Any]):
    dataset_uri = serializers.CharField()
    extra = serializers.DictField(allow_null=True, default=None)


class AssetEventBody(serializers.Serializer[Any]):
    asset_id = serializers.IntegerField()
    partition_key = PartitionKey()
    extra = serializers.DictField(allow_null=True, default=None)


class _Assets(AirflowView):
    @property
    def word(self) -> str:
        return "dataset" if self.v1 else "asset"

    def describe(self, event: AssetEvent) -> Json:
        known = services.describe_event(event)
        common = {name: value for name, value in known.items() if name.startswith("source_") and name != "source_run"}
        common |= {"id": event.pk, "extra": event.extra, "timestamp": self.date(event.created_at)}
        names = (
            {"dataset_uri": event.asset.uri}
            if self.v1
            else {"uri": event.asset.uri, "name": event.asset.name, "partition_key": event.partition_key}
        )
        return common | names | {f"{self.word}_id": event.asset_id}


class AssetList(_Assets):
    filters = {"uri_pattern": containing("uri"), "name_pattern": containing("name")}
    orders = {"id": "pk", "uri": "uri", "name": "name"}

    def get(self, request: Request) -> Response:
        def describe(asset: Asset) -> Json:
            return {"id": asset.pk, "name": asset.name, "uri": asset.uri, "created_at": self.date(asset.created_at)}

        return self.page(f"{self.word}s", Asset.objects.all(), describe)


class EventList(_Assets):
    filters = {
        **dict.fromkeys(("asset_id", "dataset_id"), compared("asset", serializers.IntegerField)),
        "source_dag_id": one_of("source__run__dag__dag_id"),
        "source_run_id": one_of("source__run__run_id"),
        "source_task_id": one_of("source__task_id"),
        **ranges(timestamp="created_at"),
    }
    orders = {"timestamp": "created_at", "id": "pk"}

    def get(self, request: Request) -> Response:
        return self.page(f"{self.word}_events", services.all_events(), self.describe)

    def post(self, request: Request) -> Response:
        body = validated(DatasetEventBody if self.v1 else AssetEventBody, request)
        wanted = {"uri": body["dataset_uri"]} if self.v1 else {"pk": body["asset_id"]}
        if not (asset := Asset.objects.filter(**wanted).first()):
            raise Http404(f"No DAG names that {self.word}.")
        update = AssetUpdate(asset.name, asset.uri, body["extra"] or {}, partition_key=body.get("partition_key"))
        return Response(self.describe(services.event_create(project=self.project, update=update)))


class UpstreamEvents(_Assets):
    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        events = [self.describe(event) for event in services.events_behind(run_get(self.project, dag_id, run_id).pk)]
        return Response({f"{self.word}_events": events, "total_entries": len(events)})
