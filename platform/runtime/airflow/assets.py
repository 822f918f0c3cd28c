"""Assets, which Airflow 2 calls datasets: naming them, waiting for them, and the events of a task."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from airflow import settings
from airflow.utils.timezone import from_iso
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


class Asset(_Keyed):
    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
    ) -> None:
        check_asset_name(name or uri or "")
        self.uri = _normalized(uri or name or "")
        self.name = name if name and uri else self.uri
        self.key, self.group, self.extra = f"name:{self.name}", group, extra or {}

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
    def __init__(self, outlets: list[Any]) -> None:
        self._outlets = outlets
        self._events: dict[str, _Outlet] = {}

    def __getitem__(self, target: _Keyed | str) -> _Outlet:
        return self._events.setdefault(_key(target, self._outlets), _Outlet())

    def take(self, metadata: Metadata) -> None:
        self[metadata.target].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.target, metadata.extra)

    def updates(self) -> tuple[AssetUpdate, ...]:
        """One for each asset among the task's outlets, and one for each that it added to an alias."""
        found = [
            AssetUpdate(each.name, each.uri, self[each].extra) for each in set(self._outlets) if isinstance(each, Asset)
        ]
        for alias in (each for each in self._outlets if isinstance(each, AssetAlias)):
            found += [
                AssetUpdate(each.name, each.uri, extra, (alias.name,)) for each, extra in self[alias].added.items()
            ]
        return tuple(found)


class AssetEvent:
    def __init__(self, row: dict[str, Any]) -> None:
        from airflow.models.dagrun import DagRun

        vars(self).update(row)
        self.timestamp = from_iso(row["timestamp"])
        self.asset = self.dataset = Asset(row["name"], row["uri"])
        self.source_aliases = [AssetAlias(name) for name in row["aliases"]]
        self.source_dag_run = row["source_run"] and DagRun.from_row(row["source_run"])


class InletEvents(_ByAsset):
    def __init__(self, inlets: list[Any]) -> None:
        self._inlets = inlets

    def __getitem__(self, target: _Keyed | str | int) -> list[AssetEvent]:
        key = _key(self._inlets[target] if isinstance(target, int) else target, self._inlets)
        return [AssetEvent(row) for row in host.ask("asset_events", key=key)]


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


def asset(
    *,
    schedule: Any,
    name: str | None = None,
    uri: str | None = None,
    group: str = "asset",
    extra: Any = None,
    **options: Any,
) -> Callable[[Callable[..., Any]], Asset]:
    """Makes a function into an asset, and a DAG of one task that updates it. Its other arguments name its inlets."""

    def decorate(function: Callable[..., Any]) -> Asset:
        from airflow.models.dag import DAG
        from airflow.operators.python import PythonOperator

        made = _defined[name or function.__name__] = Asset(name or function.__name__, uri, group=group, extra=extra)
        code = function.__code__
        wanted = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        inlets = {
            each: _defined.get(each) or Asset(each)
            for each in wanted
            if each not in ("self", "context", "outlet_events")
        }

        def update(**context: Any) -> Any:
            offered = {"self": made, "context": context, "outlet_events": context["outlet_events"], **inlets}
            return function(**{each: offered[each] for each in wanted})

        with DAG(options.pop("dag_id", None) or function.__name__, schedule=schedule, **options):
            PythonOperator(
                task_id=function.__name__, python_callable=update, inlets=list(inlets.values()), outlets=[made]
            )
        return made

    return decorate


_defined: dict[str, Asset] = {}
