"""The import hooks: one mends providers' modules as they load, and one stands in for modules that are gone."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from dagyard_core import removed_names

# What providers are told in every project. Under 2.x some want Airflow's web server, and from 3.2 more of its insides.
_VERSION_FOR_PROVIDERS = "3.1.0"
_KINDS = {"hooks", "operators", "sensors", "transfers", "notifications"}


def old_name(module: str, name: str) -> Any:
    """Raises AttributeError if the module never had it."""
    short = module.removeprefix("airflow.")
    if name.startswith("__") or not (entry := removed_names.table().get(short, {}).get(name)):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    from airflow.legacy import adapters

    if ":" in entry:
        home, new = entry.split(":")
        try:
            source = importlib.import_module(f"airflow.{home}")
        except AttributeError as error:  # Python would take it to mean that there is no such name, and hide it.
            raise ImportError(f"airflow.{home} cannot be imported: {error}") from error
        found = adapters.adapt(name, getattr(source, new))
    elif name in removed_names.ADAPTED:
        found = adapters.rebuild(name)
    else:
        raise ImportError(
            f"{name} is only in releases of its provider before {entry[1:]}, and a later one is installed. "
            "Loosen or lower that provider's pin in the project's requirements."
        )
    setattr(sys.modules[module], name, found)
    return found


class _ProviderLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        short = module.__name__.removeprefix("airflow.")
        if short.endswith(".version_compat"):
            return self._under_another_version(module)
        from airflow.legacy.patches import FALLBACKS, PATCHES, list_the_version

        try:
            super().exec_module(module)
        except ImportError:
            if short not in FALLBACKS:
                raise
            FALLBACKS[short](module)
        if short.endswith(".get_provider_info"):
            list_the_version(module)
        if short in removed_names.table() and "__getattr__" not in vars(module):
            vars(module)["__getattr__"] = functools.partial(old_name, module.__name__)
        return PATCHES[short](module) if short in PATCHES else None

    def _under_another_version(self, module: ModuleType) -> None:
        airflow = vars(sys.modules["airflow"])
        own, airflow["__version__"] = airflow["__version__"], _VERSION_FOR_PROVIDERS
        try:
            super().exec_module(module)
        finally:
            airflow["__version__"] = own


class _ProviderFinder:
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith("airflow.providers.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _ProviderLoader(spec.loader.name, spec.loader.path)
        return spec


def _stand_in_for_mysqldb() -> None:
    """With its submodules, which would otherwise be imported a second time and define other exceptions."""
    importlib.import_module("pymysql.cursors")
    sys.modules.update(
        {
            f"MySQLdb{name[7:]}": module
            for name, module in list(sys.modules.items())
            if f"{name}.".startswith("pymysql.")
        }
    )


class _OldModuleFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == "MySQLdb" and importlib.util.find_spec("pymysql"):  # A build installs that in place of mysqlclient.
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        short = name.removeprefix("airflow.")
        # Not a provider itself: other code tries to import one to learn whether it is there.
        if short == name or (short.startswith("providers") and _KINDS.isdisjoint(short.split("."))):
            return None
        is_known = any(f"{old}.".startswith(f"{short}.") for old in removed_names.table())
        return ModuleSpec(name, self, is_package=True) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ == "MySQLdb":
            _stand_in_for_mysqldb()
            return
        vars(module)["__getattr__"] = functools.partial(old_name, module.__name__)
        vars(module)["__all__"] = list(removed_names.table().get(module.__name__.removeprefix("airflow."), ()))


def install() -> None:
    sys.meta_path.insert(0, _ProviderFinder())
    sys.meta_path.append(_OldModuleFinder())
