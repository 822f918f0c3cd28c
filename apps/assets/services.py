from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.assets.models import Alias, Arrival, Asset, AssetEvent, Subscription
from apps.dags.models import Dag
from apps.projects.models import Project
from apps.runs.endings import runs_end
from apps.runs.models import describe_run
from dagyard_core import limits
from dagyard_core.spec import DagSpec
from dagyard_core.wire import AssetUpdate


def subscribe(project: Project, specs: Mapping[Dag, DagSpec]) -> None:
    """Record which assets the DAGs name, and which of them they wait for."""
    Subscription.objects.filter(dag__in=list(specs)).delete()
    Subscription.objects.bulk_create(
        Subscription(project=project, dag=dag, key=key)
        for dag, spec in specs.items()
        for key in (spec.assets.all_keys() if spec.assets else ())
    )
    _ensure(project, {name: uri for spec in specs.values() for name, uri in spec.named_assets})
    keys = {key for spec in specs.values() for key in (*spec.outlets, *(spec.assets.all_keys() if spec.assets else ()))}
    names = sorted(key.removeprefix("alias:") for key in keys if key.startswith("alias:") and "\0" not in key)
    names = [name for name in names if len(name.encode(errors="replace")) <= limits.ASSET_NAME_BYTES]
    Alias.objects.bulk_create((Alias(project=project, name=name) for name in names), ignore_conflicts=True)


def _ensure(project: Project, uris: Mapping[str, str]) -> None:
    assets = [Asset(project=project, name=name, uri=uri) for name, uri in sorted(uris.items())]
    Asset.objects.bulk_create(assets, ignore_conflicts=True)


def events_record(
    project: Project, updates: Iterable[AssetUpdate], *, source_pk: int | None = None
) -> tuple[list[AssetEvent], set[int]]:
    """Returns the events, and the DAGs that the scheduler must now look at. A paused DAG misses an event."""
    events, dags = [], set()
    for update in updates:
        if not (asset := Asset.objects.filter(name=update.name).first()):
            _ensure(project, {update.name: update.uri})
            asset = Asset.objects.get(name=update.name)
        fields = {
            "extra": update.extra,
            "aliases": update.aliases,
            "source_id": source_pk,
            "partition_key": update.partition_key,
        }
        events.append(event := AssetEvent.objects.create(project=project, asset=asset, **fields))
        keys = [f"name:{update.name}", f"uri:{update.uri}", *(f"alias:{alias}" for alias in update.aliases)]
        waiting = Subscription.objects.filter(key__in=keys, dag__is_active=True, dag__is_paused=False)
        arrivals = [Arrival(project=project, dag_id=each.dag_id, event=event, key=each.key) for each in waiting]
        dags |= {arrival.dag_id for arrival in Arrival.objects.bulk_create(arrivals)}
    return events, dags


@transaction.atomic
def event_create(*, project: Project, update: AssetUpdate) -> AssetEvent:
    """An update that happened outside any task."""
    (event,), dags = events_record(project, [update])
    runs_end([], also_check=dags)
    return event


@transaction.atomic
def arrivals_drop(waiting: QuerySet[Arrival]) -> int:
    """Under their DAGs' locks, so that no run is taking them meanwhile."""
    list(Dag.objects.filter(pk__in=waiting.values("dag")).select_for_update(no_key=True).order_by("pk").values("pk"))
    return waiting.delete()[0]


def aliases_of(assets: list[Asset]) -> dict[int, list[Alias]]:
    """By asset, those through which it has been updated."""
    used = list(
        AssetEvent.objects.filter(asset__in=assets).exclude(aliases=[]).values_list("asset", "aliases").distinct()
    )
    aliases = list(Alias.objects.filter(name__in={name for _, names in used for name in names}).order_by("pk"))
    pairs = {(pk, name) for pk, names in used for name in names}
    return {asset.pk: [alias for alias in aliases if (asset.pk, alias.name) in pairs] for asset in assets}


def all_events() -> QuerySet[AssetEvent]:
    return AssetEvent.objects.select_related("asset", "source__run__dag").order_by("pk")


def events_behind(run_pk: int) -> QuerySet[AssetEvent]:
    return all_events().filter(pk__in=Arrival.objects.filter(run=run_pk).values("event"))


def events_of(key: str) -> list[AssetEvent]:
    """The newest of an asset or an alias, oldest first."""
    kind, _, name = key.partition(":")
    matching = (
        Q(aliases__contains=[name]) if kind == "alias" else Q(asset__uri=name) if kind == "uri" else Q(asset__name=name)
    )
    return list(all_events().filter(matching).reverse()[: limits.EVENTS_OF_A_TRY])[::-1]


def describe_event(event: AssetEvent) -> dict[str, Any]:
    source = event.source
    return {
        "id": event.pk,
        "name": event.asset.name,
        "uri": event.asset.uri,
        "extra": event.extra,
        "aliases": event.aliases,
        "partition_key": event.partition_key,
        "timestamp": event.created_at,
        "source_dag_id": source and source.run.dag.dag_id,
        "source_run_id": source and source.run.run_id,
        "source_task_id": source and source.task_id,
        "source_map_index": source.map_index if source else -1,
        "source_run": source and describe_run(source.run, source.run.dag.dag_id),
    }
