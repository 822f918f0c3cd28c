"""Assets, which v1 calls datasets."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, PartitionKey, Unsupported
from apps.airflow_api.filters import any_of, compared, equal, holding, one_of, patterns, ranges
from apps.airflow_api.runs import describe_run
from apps.assets import services
from apps.assets.models import Arrival, Asset, AssetEvent, Subscription
from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.runs.selectors import run_get
from dagyard.api import validated
from dagyard_core.wire import AssetUpdate

_OF_A_RUN = ("dag_id", "logical_date", "start_date", "end_date", "state", "data_interval_start", "data_interval_end")
_UNRECORDED = ("consuming_tasks", "aliases", "watchers")


class DatasetEventBody(serializers.Serializer[Any]):
    dataset_uri = serializers.CharField()
    extra = serializers.DictField(allow_null=True, default=None)


class AssetEventBody(serializers.Serializer[Any]):
    asset_id = serializers.IntegerField()
    partition_key = PartitionKey()
    access_control = Unsupported()
    extra = serializers.DictField(allow_null=True, default=None)


class _Assets(AirflowView):
    @property
    def word(self) -> str:
        return "dataset" if self.v1 else "asset"

    def find(self, **wanted: Any) -> Asset:
        if not (asset := Asset.objects.filter(**wanted).first()):
            raise Http404(f"No DAG names that {self.word}.")
        return asset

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

    def describe_events(self, events: list[AssetEvent]) -> list[Json]:
        runs = defaultdict(list)
        for each in Arrival.objects.filter(event__in=events).exclude(run=None).select_related("run"):
            assert each.run
            run = describe_run(self, each.run)
            own = {"run_id": run["dag_run_id"], "partition_key": each.run.partition_key, "triggering": True}
            runs[each.event_id].append({name: run[name] for name in _OF_A_RUN} | own)
        return [self.describe(event) | {"created_dagruns": runs[event.pk]} for event in events]

    def describe_assets(self, assets: list[Asset]) -> list[Json]:
        keys = {key: asset.pk for asset in assets for key in (f"name:{asset.name}", f"uri:{asset.uri}")}
        readers, writers = defaultdict(list), defaultdict(list)

        def since(dag: Dag) -> Json:
            return {"dag_id": dag.dag_id, **dict.fromkeys(("created_at", "updated_at"), self.date(dag.parsed_at))}

        for each in Subscription.objects.filter(key__in=keys).select_related("dag"):
            readers[keys[each.key]].append(since(each.dag))
        for dag in Dag.objects.filter(any_of(holding("outlets", keys)), is_active=True) if keys else ():
            for task in current_version(dag).spec.tasks:
                for pk in {keys[key] for key in task.outlets if key in keys}:
                    writers[pk].append(since(dag) | {"task_id": task.task_id})
        return [
            {
                "id": asset.pk,
                "uri": asset.uri,
                **dict.fromkeys(("created_at", "updated_at"), self.date(asset.created_at)),
                "consuming_dags" if self.v1 else "scheduled_dags": readers[asset.pk],
                "producing_tasks": writers[asset.pk],
                **({} if self.v1 else {"name": asset.name, "group": "asset", **{name: [] for name in _UNRECORDED}}),
            }
            for asset in assets
        ]


class AssetList(_Assets):
    filters = {**patterns(uri="uri", name="name"), "uri": equal("uri")}
    orders = {"id": "pk", "uri": "uri", "name": "name"}

    def get(self, request: Request) -> Response:
        found, total = self.rows(Asset.objects.all())
        return Response({f"{self.word}s": self.describe_assets(found), "total_entries": total})


class AssetDetail(_Assets):
    def get(self, request: Request, **wanted: Any) -> Response:
        return Response(self.describe_assets([self.find(**wanted)])[0])


class EventList(_Assets):
    filters = {
        **dict.fromkeys(("asset_id", "dataset_id"), compared("asset", serializers.IntegerField)),
        "source_dag_id": one_of("source__run__dag__dag_id"),
        "source_run_id": one_of("source__run__run_id"),
        "source_task_id": one_of("source__task_id"),
        "source_map_index": compared("source__map_index", serializers.IntegerField),
        "partition_key": equal("partition_key"),
        **patterns(name="asset__name"),
        **ranges(timestamp="created_at"),
    }
    orders = {"timestamp": "created_at", "id": "pk"}

    def get(self, request: Request) -> Response:
        found, total = self.rows(services.all_events())
        return Response({f"{self.word}_events": self.describe_events(found), "total_entries": total})

    def post(self, request: Request) -> Response:
        body = validated(DatasetEventBody if self.v1 else AssetEventBody, request)
        asset = self.find(uri=body["dataset_uri"]) if self.v1 else self.find(pk=body["asset_id"])
        update = AssetUpdate(asset.name, asset.uri, body["extra"] or {}, partition_key=body.get("partition_key"))
        return Response(self.describe_events([services.event_create(project=self.project, update=update)])[0])


class UpstreamEvents(_Assets):
    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        events = self.describe_events(list(services.events_behind(run_get(self.project, dag_id, run_id).pk)))
        return Response({f"{self.word}_events": events, "total_entries": len(events)})
