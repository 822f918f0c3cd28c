"""File systems for object storage. Providers supply those that need a Connection."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from airflow.providers_manager import ProvidersManager

_ATTACHED: dict[tuple[str, str | None], Any] = {}


def attach(protocol: str, conn_id: str | None = None, fs: Any = None, **_: Any) -> None:
    _ATTACHED[protocol, conn_id] = fs


@functools.cache
def _maker(scheme: str) -> Any:
    for name in ProvidersManager().filesystem_module_names:
        if scheme in (module := importlib.import_module(name)).schemes:
            return module.get_fs
    return None


def get_fs(scheme: str, conn_id: str | None = None, storage_options: dict[str, Any] | None = None) -> Any:
    if not _ATTACHED.get((scheme, conn_id)):
        if maker := _maker(scheme):
            attach(scheme, conn_id, maker(conn_id, storage_options) if storage_options else maker(conn_id))
        elif conn_id and scheme != "file":
            raise ValueError(f"No installed provider has a file system for {scheme}://. Add one to requirements.txt.")
        else:
            attach(scheme, conn_id, importlib.import_module("fsspec").filesystem(scheme, **storage_options or {}))
    return _ATTACHED[scheme, conn_id]
