"""Serving one module's names under another's path."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from airflow.import_paths import ALIASES
from airflow.legacy.finder import old_name

# Airflow 3 moved these packages into its standard provider.
_STANDARD = "providers.standard."
_MOVED = ("operators", "sensors", "hooks", "decorators", "triggers", "exceptions")
_PACKAGES = {name.rsplit(".", depth)[0] for name in ALIASES for depth in range(1, name.count(".") + 1)}


def exports(module: str, sources: Sequence[str]) -> Callable[[str], Any]:
    """A module's `__getattr__` that finds its submodules and the names in `sources`, importing them only when asked."""

    def find(name: str) -> Any:
        if (
            name.islower()
            and "__path__" in vars(sys.modules[module])
            and not name.startswith("_")
            and importlib.util.find_spec(f"{module}.{name}")
        ):
            return importlib.import_module(f"{module}.{name}")
        for source in sources if not name.startswith("__") else ():
            found = getattr(importlib.import_module(f"airflow.{source}"), name, sys)
            if not isinstance(found, ModuleType):
                setattr(sys.modules[module], name, found)
                return found
        return old_name(module, name)

    return find


def _sources(name: str) -> list[str] | None:
    if name in ALIASES:
        return ALIASES[name]
    rest = name.removeprefix(_STANDARD)
    if rest != name and rest.startswith(_MOVED) and importlib.util.find_spec(f"airflow.{rest}"):
        return [rest] if "." in rest or rest == "exceptions" else []
    return [] if name in _PACKAGES else None


class _Finder:
    """Asked last, so only for modules that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("airflow.") and (sources := _sources(name.removeprefix("airflow."))) is not None:
            return ModuleSpec(name, self, loader_state=sources, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sources = [importlib.import_module(f"airflow.{source}") for source in module.__spec__.loader_state]
        for source in reversed(sources):
            vars(module).update({name: each for name, each in vars(source).items() if not name.startswith("__")})
        vars(module)["__getattr__"] = exports(module.__name__, module.__spec__.loader_state)


class _PluginFinder(_Finder):
    """Airflow 1.10's `airflow.operators.<plugin>`, and the same for hooks, sensors and macros."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, plugin_name = name.rpartition(".")
        if package not in ("airflow.operators", "airflow.hooks", "airflow.sensors", "airflow.macros"):
            return None
        from airflow.plugins_manager import plugins

        for plugin in plugins():
            if plugin.name == plugin_name:
                return ModuleSpec(name, self, loader_state=getattr(plugin, package.removeprefix("airflow.")))  # type: ignore[arg-type]
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        vars(module).update({each.__name__: each for each in module.__spec__.loader_state})


def install() -> None:
    sys.meta_path += [_Finder(), _PluginFinder()]
