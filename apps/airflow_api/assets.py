"""Assets, which v1 calls datasets."""

from __future__ import annotations

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.db.models.lookups import Exact
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, PartitionKey, Unsupported
from apps.airflow_api.filters import any_of, compared, equal, holding, inside, listed, one_of, parse, patterns, ranges
from apps.airflow_api.runs import describe_run, trigger
from apps.assets import services
from apps.assets.models import Alias, Arrival, Asset, AssetEvent, Subscription
from apps.dags.models import Dag
from apps.dags.selectors import current_version, version_get
from apps.runs.selectors import run_get
from dagyard.api import validated
from dagyard.errors import ConflictError, InvalidError
from dagyard_core.wire import AssetUpdate

_OF_A_RUN = ("dag_id", "logical_date", "start_date", "end_date", "state", "data_interval_start", "data_interval_end")
_UNRECORDED = ("consuming_tasks", "watchers")


class DatasetEventBody(serializers.Serializer[Any]):
    dataset_uri = serializers.CharField()
    extra = serializers.DictField(allow_null=True, default=None)


class AssetEventBody(serializers.Serializer[Any]):
    asset_id = serializers.IntegerField()
    partition_key = PartitionKey()
    access_control = Unsupported()
    extra = serializers.DictField(allow_null=True, default=None)


class AssetView(AirflowView):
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
            else {
                "source_task_instance_id": event.source_id and str(UUID(int=event.source_id)),
                "uri": event.asset.uri,
                "name": event.asset.name,
                "partition_key": event.partition_key,
            }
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
        keys = {key: asset.pk for asset in assets for key in asset.keys}
        readers, writers, aliases = defaultdict(list), defaultdict(list), services.aliases_of(assets)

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
                **({} if self.v1 else {"aliases": list(map(_describe_alias, aliases[asset.pk]))}),
            }
            for asset in assets
        ]


def _named_by(name: str, values: list[str]) -> Q:
    """Those that the DAGs wait for or update."""
    dags = Dag.objects.filter(dag_id__in=listed(values))
    keys = {key for outlets in dags.values_list("outlets", flat=True) for key in outlets or ()}
    keys.update(Subscription.objects.filter(dag__in=dags).values_list("key", flat=True))
    return any_of(
        (f"{kind}__in", [key.partition(":")[2] for key in keys if key.startswith(kind)]) for kind in ("name", "uri")
    )


def _with_extra(name: str, values: list[str]) -> Q:
    if not all("=" in value for value in values):
        raise InvalidError(f"{name} is given as key=value.")
    return Q(*(Q(Exact(inside("extra", key), text)) for key, _, text in (value.partition("=") for value in values)))


def _of_instance(name: str, values: list[str]) -> Q:
    return Q(source__pk=parse(serializers.UUIDField(), name, values[-1]).int)


class AssetList(AssetView):
    parameters = ("only_active",)
    filters = {**patterns(uri="uri", name="name"), "uri": equal("uri"), "dag_ids": _named_by}
    orders = {"id": "pk", "uri": "uri", "name": "name", "created_at": "created_at", "updated_at": "created_at"}

    def get(self, request: Request) -> Response:
        assets = Asset.objects.all()
        if self.flag("only_active", False):
            versions = Dag.objects.filter(is_active=True).values_list("version", flat=True)
            names = {name for pk in versions for name, _ in version_get(pk).spec.named_assets}
            assets = assets.filter(name__in=names)
        found, total = self.rows(assets)
        return self.collection(f"{self.word}s", self.describe_assets(found), total)


def _describe_alias(alias: Alias) -> Json:
    return {"id": alias.pk, "name": alias.name, "group": "asset"}


class AliasList(AirflowView):
    filters = patterns(name="name")
    orders = {"id": "pk", "name": "name"}

    def get(self, request: Request) -> Response:
        return self.page("asset_aliases", Alias.objects.all(), _describe_alias)


class AliasDetail(AirflowView):
    def get(self, request: Request, pk: int) -> Response:
        if not (alias := Alias.objects.filter(pk=pk).first()):
            raise Http404(f"There is no alias {pk}.")
        return Response(_describe_alias(alias))


class Materialize(AssetView):
    events = {"POST": "materialize_asset"}

    def post(self, request: Request, pk: int) -> Response:
        asset = self.find(pk=pk)
        if not (dags := list(Dag.objects.filter(any_of(holding("outlets", asset.keys)), is_active=True))):
            raise Http404(f"No DAG updates the asset {asset.name}.")
        if len(dags) > 1:
            raise ConflictError(f"Several DAGs update it, so trigger one: {', '.join(sorted(map(str, dags)))}.")
        return trigger(self, dags[0])


class AssetDetail(AssetView):
    def get(self, request: Request, **wanted: Any) -> Response:
        return Response(self.describe_assets([self.find(**wanted)])[0])


class EventList(AssetView):
    filters = {
        **dict.fromkeys(("asset_id", "dataset_id"), compared("asset", serializers.IntegerField)),
        "source_dag_id": one_of("source__run__dag__dag_id"),
        "source_run_id": one_of("source__run__run_id"),
        "source_task_id": one_of("source__task_id"),
        "source_map_index": compared("source__map_index", serializers.IntegerField),
        "source_task_instance_id": _of_instance,
        "partition_key": equal("partition_key"),
        "extra": _with_extra,
        **patterns(name="asset__name"),
        **ranges(timestamp="created_at"),
    }
    orders = {
        "timestamp": "created_at",
        "id": "pk",
        "source_dag_id": "source__run__dag__dag_id",
        "source_run_id": "source__run__run_id",
        **{f"source_{name}": f"source__{name}" for name in ("task_id", "map_index")},
    }
    events = {"POST": "create_asset_event"}

    def get(self, request: Request) -> Response:
        found, total = self.rows(services.all_events())
        return Response({f"{self.word}_events": self.describe_events(found), "total_entries": total})

    def post(self, request: Request) -> Response:
        body = validated(DatasetEventBody if self.v1 else AssetEventBody, request)
        asset = self.find(uri=body["dataset_uri"]) if self.v1 else self.find(pk=body["asset_id"])
        update = AssetUpdate(asset.name, asset.uri, body["extra"] or {}, partition_key=body.get("partition_key"))
        return Response(self.describe_events([services.event_create(project=self.project, update=update)])[0])


class UpstreamEvents(AssetView):
    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        events = self.describe_events(list(services.events_behind(run_get(self.project, dag_id, run_id).pk)))
        return Response({f"{self.word}_events": events, "total_entries": len(events)})
