"""`task_state_store` and `asset_state_store`."""

from __future__ import annotations

import json
from datetime import timedelta
from typing import Any

from dagyard_core.wire import LONGEST_WAIT
from dagyard_runner import host

NEVER_EXPIRE = timedelta.max


class StateStore:
    """Of an asset, or with none of the running task instance."""

    def __init__(self, asset: str | None = None) -> None:
        self._asset = asset

    def _ask(self, op: str, **arguments: Any) -> Any:
        return host.ask(op, asset=self._asset, **arguments)

    def get(self, key: str, default: Any = None) -> Any:
        return default if (text := self._ask("state_get", key=key)) is None else json.loads(text)

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        seconds = None if retention is None else min(retention.total_seconds(), LONGEST_WAIT)
        self._ask("state_set", key=key, value=json.dumps(value), seconds=seconds)

    def delete(self, key: str) -> None:
        self._ask("state_delete", key=key)

    def clear(self) -> None:
        self._ask("state_delete", key=None)

    def __getattr__(self, name: str) -> Any:
        """`aget` and its like."""
        if name not in ("aget", "aset", "adelete", "aclear"):
            raise AttributeError(name)
        import asyncio

        return lambda *args, **kwargs: asyncio.to_thread(getattr(self, name[1:]), *args, **kwargs)


class AssetStateStores(StateStore):
    """Indexed by an asset. A task that has only one among its inlets and outlets need not name it."""

    def __init__(self, assets: list[Any]) -> None:
        self._assets = [each for each in assets if hasattr(each, "key")]

    def __getitem__(self, asset: Any) -> StateStore:
        same = (each for each in self._assets if asset.key == f"uri:{getattr(each, 'uri', '')}")
        return StateStore(next(same, asset).key)

    def _ask(self, op: str, **arguments: Any) -> Any:
        if len(assets := {*self._assets}) != 1:
            raise ValueError(f"The task has {len(assets)} assets, so name one: asset_state_store[asset].")
        return self[assets.pop()]._ask(op, **arguments)
