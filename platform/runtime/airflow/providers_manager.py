"""What the installed providers say they offer."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from airflow.utils.module_loading import import_string


class ProviderInfo(NamedTuple):
    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str
    connection_type: str

    @property
    def connection_id_attribute_name(self) -> str:
        return str(import_string(self.hook_class_name).conn_name_attr)


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


@functools.cache
def _installed() -> dict[str, ProviderInfo]:
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group="apache_airflow_provider"):
        try:
            data = entry.load()()
            found[data["package-name"]] = ProviderInfo(entry.dist.version if entry.dist else "", data)
        except Exception as error:
            print(f"The provider {entry.value} did not load: {error!r}")
    return found


class ProvidersManager:
    def __init__(self) -> None:
        self.providers = _installed()

    def _entries(self, kind: str) -> Iterator[tuple[str, Any]]:
        return ((name, entry) for name, info in self.providers.items() for entry in info.data.get(kind, ()))

    @property
    def hooks(self) -> dict[str, HookInfo]:
        entries = self._entries("connection-types")
        return {
            each["connection-type"]: HookInfo(each["hook-class-name"], name, each["connection-type"])
            for name, each in entries
        }

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        entries = self._entries("dialects")
        return {
            each["dialect-type"]: DialectInfo(each["dialect-type"], each["dialect-class-name"], name)
            for name, each in entries
        }

    @property
    def taskflow_decorators(self) -> dict[str, str]:
        return {each["name"]: each["class-name"] for _, each in self._entries("task-decorators")}

    @property
    def filesystem_module_names(self) -> list[str]:
        return [module for _, module in self._entries("filesystems")]

    @property
    def default_settings(self) -> dict[tuple[str, str], str]:
        return {
            (section, key): (option.get("default") or "").replace("{{", "{").replace("}}", "}")
            for info in self.providers.values()
            for section, declared in info.data.get("config", {}).items()
            for key, option in declared.get("options", {}).items()
        }
