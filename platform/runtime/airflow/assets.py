"""Assets, which Airflow 2 calls datasets: naming them, waiting for them, and the events of a task."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from airflow import settings
from airflow.utils.timezone import convert_to_utc, from_iso
from dagyard_core.spec import AssetCondition, check_asset_name
from dagyard_core.wire import AssetUpdate
from dagyard_runner import host


class BaseAsset:
    """An asset, or a condition on several."""

    @property
    def condition(self) -> AssetCondition:
        raise NotImplementedError

    def assets(self) -> Iterator[Asset]:
        yield from ()

    def __and__(self, other: BaseAsset) -> BaseAsset:
        return AssetAll(self, other)

    def __or__(self, other: BaseAsset) -> BaseAsset:
        return AssetAny(self, other)


class _Keyed(BaseAsset):
    key: str

    @property
    def condition(self) -> AssetCondition:
        return AssetCondition("key", self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _normalized(uri: str) -> str:
    """Without credentials, a fragment or a trailing slash, and with its query sorted."""
    parts = urlsplit(uri)
    if not parts.scheme or parts.scheme.startswith("x-"):
        return uri
    query, path = urlencode(sorted(parse_qsl(parts.query))), parts.path.rstrip("/") or "/"
    return (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}{'?' * bool(query)}{query}" if "://" in uri else uri
    )


@dataclass
class AssetWatcher:
    name: str
    trigger: Any


@dataclass
class AssetAccessControl:
    """A project has no teams, and its assets are its own, so this limits nothing."""

    producer_teams: Any = None
    consumer_teams: Any = None
    allow_global: bool = True


class Asset(_Keyed):
    watchers: Sequence[AssetWatcher] = ()

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
        watchers: Iterable[AssetWatcher] = (),
        access_control: AssetAccessControl | None = None,
    ) -> None:
        check_asset_name(name or uri or "")
        self.watchers = list(watchers)
        self.uri = _normalized(uri or name or "")
        self.name = name if name and uri else self.uri
        self.group, self.extra = group, extra or {}

    @property
    def identity(self) -> tuple[str, str]:
        return self.name, self.uri

    @property
    def key(self) -> str:  # type: ignore[override]
        return f"name:{self.identity[0]}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, uri={self.uri!r})"

    def __fspath__(self) -> str:
        return self.uri

    def assets(self) -> Iterator[Asset]:
        yield self

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> BaseAsset:
        reference = _Keyed()
        reference.key = f"name:{name}" if name else f"uri:{_normalized(uri or '')}"
        return reference


class Dataset(Asset):
    def __init__(self, uri: str, extra: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(uri=uri, extra=extra, **options)

    @property
    def identity(self) -> tuple[str, str]:
        """A subclass may have no name, or one that means something else, as the Astro SDK's tables do."""
        return self.uri, self.uri


class AssetAlias(_Keyed):
    """Stands for whichever assets a task adds to it as it runs."""

    def __init__(self, name: str, group: str = "asset") -> None:
        check_asset_name(name)
        self.name, self.key, self.group = name, f"alias:{name}", group


class AssetAll(BaseAsset):
    kind: Any = "all"

    def __init__(self, *objects: BaseAsset) -> None:
        if not objects or not all(isinstance(each, BaseAsset) for each in objects):
            raise TypeError(f"A schedule can wait only for one or more assets, not for {objects!r}.")
        self.objects = objects

    @property
    def condition(self) -> AssetCondition:
        parts = tuple(each.condition for each in self.objects)
        return parts[0] if len(parts) == 1 else AssetCondition(self.kind, parts=parts)

    def assets(self) -> Iterator[Asset]:
        return (asset for each in self.objects for asset in each.assets())


class AssetAny(AssetAll):
    kind = "any"


DatasetAlias, DatasetAll, DatasetAny, BaseDataset = AssetAlias, AssetAll, AssetAny, BaseAsset


def as_condition(assets: BaseAsset | Iterable[BaseAsset]) -> BaseAsset:
    return assets if isinstance(assets, BaseAsset) else AssetAll(*assets)


@dataclass
class Metadata:
    """Yielded by a task, to give an event its extra."""

    target: Any
    extra: dict[str, Any] = field(default_factory=dict)
    alias: AssetAlias | str | None = None


@dataclass
class _Outlet:
    extra: dict[str, Any] = field(default_factory=dict)
    added: dict[Asset, dict[str, Any]] = field(default_factory=dict)
    partition_keys: set[str] = field(default_factory=set)

    def add_partitions(self, keys: str | Iterable[str]) -> None:
        self.partition_keys.update([keys] if isinstance(keys, str) else keys)

    def add(self, asset: Asset | str, extra: dict[str, Any] | None = None) -> None:
        self.added[Asset(asset) if isinstance(asset, str) else asset] = extra or {}


def _key(target: _Keyed | str, known: Iterable[Any]) -> str:
    """Airflow 2 lets a URI or an alias's name stand for it."""
    if not isinstance(target, str):
        return target.key
    return f"alias:{target}" if AssetAlias(target) in known else Asset(target).key


class _ByAsset:
    def __getitem__(self, target: Any) -> Any:
        raise NotImplementedError

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Any:
        return self[Asset(name, uri)]

    def for_asset_alias(self, *, name: str) -> Any:
        return self[AssetAlias(name)]


class OutletEvents(_ByAsset):
    def __init__(self, outlets: list[Any], partition_key: str | None) -> None:
        self._outlets, self._partition_key = outlets, partition_key
        self._events: dict[str, _Outlet] = {}

    def __getitem__(self, target: _Keyed | str) -> _Outlet:
        return self._events.setdefault(_key(target, self._outlets), _Outlet())

    def take(self, metadata: Metadata) -> None:
        self[metadata.target].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.target, metadata.extra)

    def _partitions(self, asset: Asset) -> list[str | None]:
        return [*sorted(self[asset].partition_keys)] or [self._partition_key]

    def updates(self) -> tuple[AssetUpdate, ...]:
        """One for each asset among the task's outlets, and one for each that it added to an alias."""
        found = [
            AssetUpdate(*each.identity, self[each].extra, partition_key=key)
            for each in {each.key: each for each in self._outlets if isinstance(each, Asset)}.values()
            for key in self._partitions(each)
        ]
        for alias in (each for each in self._outlets if isinstance(each, AssetAlias)):
            found += [
                AssetUpdate(*each.identity, extra, (alias.name,), self._partition_key)
                for each, extra in self[alias].added.items()
            ]
        return tuple(found)


class AssetEvent:
    timestamp: Any
    extra: dict[str, Any]
    partition_key: str | None

    def __init__(self, row: dict[str, Any]) -> None:
        from airflow.models.dagrun import DagRun

        vars(self).update(row)
        self.timestamp, self._row = from_iso(row["timestamp"]), row
        self.asset = self.dataset = Asset(row["name"], row["uri"])
        self.source_aliases = [AssetAlias(name) for name in row["aliases"]]
        self.source_dag_run = row["source_run"] and DagRun.from_row(row["source_run"])

    def model_dump(self, **_: Any) -> dict[str, Any]:
        return {name: value for name, value in self._row.items() if name != "source_run"}


class Events(list[AssetEvent]):
    """Oldest first. Each method narrows the list in place, and returns it."""

    def _keep(self, test: Callable[[AssetEvent], Any]) -> Events:
        self[:] = filter(test, self)
        return self

    def after(self, moment: Any) -> Events:
        return self._keep(lambda event: event.timestamp >= convert_to_utc(moment))

    def before(self, moment: Any) -> Events:
        return self._keep(lambda event: event.timestamp <= convert_to_utc(moment))

    def partition_key(self, key: str) -> Events:
        return self._keep(lambda event: event.partition_key == key)

    def partition_key_regexp_pattern(self, pattern: str) -> Events:
        return self._keep(lambda event: event.partition_key and re.search(pattern, event.partition_key))

    def extra(self, key: str, value: Any) -> Events:
        return self._keep(lambda event: key in event.extra and str(event.extra[key]) == str(value))

    def ascending(self, ascending: bool = True) -> Events:
        self.sort(key=lambda event: event.timestamp, reverse=not ascending)
        return self

    def limit(self, count: int) -> Events:
        del self[count:]
        return self


class InletEvents(_ByAsset):
    def __init__(self, inlets: list[Any]) -> None:
        self._inlets = inlets

    def __getitem__(self, target: _Keyed | str | int) -> Events:
        key = _key(self._inlets[target] if isinstance(target, int) else target, self._inlets)
        return Events(map(AssetEvent, host.ask("asset_events", key=key)))


class TriggeringEvents(_ByAsset, Mapping[Any, list[AssetEvent]]):
    """The events that made a run: by URI under Airflow 2's rules, and by asset under Airflow 3's."""

    def __init__(self, events: list[AssetEvent]) -> None:
        self._events: dict[Any, list[AssetEvent]] = {}
        for event in events:
            for key in [event.asset.uri] if settings.DIALECT == 2 else [event.asset, *event.source_aliases]:
                self._events.setdefault(key, []).append(event)

    def __getitem__(self, key: Any) -> list[AssetEvent]:
        return self._events.get(key) or self._events.get(
            Asset(key) if isinstance(key, str) else getattr(key, "uri", None), []
        )

    def __contains__(self, key: object) -> bool:
        return bool(self[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return repr(self._events)
