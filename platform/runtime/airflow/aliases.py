"""The import paths of Airflow 1.10 and Airflow 3, and where each one's names live here."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MAPPERS = ("allowed_key", "chain", "fixed_key", "identity", "product", "wait_policy")
# A module under `airflow.`, and the modules whose names it offers.
ALIASES: dict[str, list[str]] = {
    "api.common.experimental.trigger_dag": ["api.common.trigger_dag"],
    "contrib.hooks.fs_hook": ["hooks.filesystem"],
    "contrib.sensors.bash_sensor": ["sensors.bash"],
    "contrib.sensors.file_sensor": ["sensors.filesystem"],
    "contrib.sensors.python_sensor": ["sensors.python"],
    "contrib.sensors.weekday_sensor": ["sensors.temporal"],
    "contrib.utils.weekday": ["utils.weekday"],
    "datasets": ["assets"],
    "datasets.metadata": ["assets"],
    "hooks.base_hook": ["hooks.base"],
    "models.abstractoperator": ["models.baseoperator"],
    "models.taskmixin": ["models.dependencies"],
    "operators.bash_operator": ["operators.bash"],
    "operators.branch_operator": ["operators.branch"],
    "operators.dagrun_operator": ["operators.trigger_dagrun"],
    "operators.datetime": ["operators.calendar"],
    "operators.dummy": ["operators.empty"],
    "operators.dummy_operator": ["operators.empty"],
    "operators.email_operator": ["operators.email"],
    "operators.latest_only": ["operators.calendar"],
    "operators.latest_only_operator": ["operators.calendar"],
    "operators.python_operator": ["operators.python"],
    "operators.sensors": ["sensors.base", "sensors.external_task", "sensors.temporal"],
    "operators.subdag_operator": ["operators.subdag"],
    "operators.weekday": ["operators.calendar"],
    **{f"partition_mappers.{name}": ["partition_mappers.base"] for name in _MAPPERS},
    "providers.common.compat.sdk": ["sdk", "exceptions", "configuration"],
    "providers.common.compat.sdk.timezone": ["utils.timezone"],
    "providers.standard.utils.skipmixin": ["models.skipmixin"],
    "providers.standard.utils.weekday": ["utils.weekday"],
    "providers.standard.version_compat": ["utils.version_compat"],
    "sdk.bases.decorator": ["decorators.base"],
    "sdk.bases.hook": ["hooks.base"],
    "sdk.bases.notifier": ["notifications.basenotifier"],
    "sdk.bases.operator": ["models.baseoperator"],
    "sdk.bases.sensor": ["sensors.base"],
    "sdk.definitions.asset": ["assets"],
    "sdk.definitions.asset.metadata": ["assets"],
    "sdk.definitions.asset.decorators": ["decorators.asset"],
    "sdk.definitions.callback": ["deadlines"],
    "sdk.definitions.deadline": ["deadlines"],
    "sdk.definitions.retry_policy": ["retry_policy"],
    "sdk.execution_time.context": ["state_store", "utils.context", "utils.operator_helpers"],
    "sdk.definitions.connection": ["models.connection"],
    "sdk.definitions.context": ["utils.context"],
    "sdk.definitions.dag": ["models.dag"],
    "sdk.definitions.decorators": ["decorators"],
    "sdk.definitions.param": ["models.param"],
    "sdk.definitions.taskgroup": ["utils.task_group"],
    "sdk.definitions.variable": ["models.variable"],
    "sdk.definitions.xcom_arg": ["models.xcom_arg"],
    "sdk.exceptions": ["exceptions"],
    "sdk.execution_time.macros": ["macros"],
    "sdk.execution_time.task_runner": ["models.taskinstance"],
    "sdk.log": ["utils.log.secrets_masker"],
    "sdk.timezone": ["utils.timezone"],
    "sensors.base_sensor_operator": ["sensors.base"],
    "sensors.date_time": ["sensors.temporal"],
    "sensors.date_time_sensor": ["sensors.temporal"],
    "sensors.external_task_sensor": ["sensors.external_task"],
    "sensors.time": ["sensors.temporal"],
    "sensors.time_delta": ["sensors.temporal"],
    "sensors.time_delta_sensor": ["sensors.temporal"],
    "sensors.time_sensor": ["sensors.temporal"],
    "sensors.weekday": ["sensors.temporal"],
    "timetables.assets": ["timetables.builtin"],
    "timetables.datasets": ["timetables.builtin"],
    "timetables.events": ["timetables.builtin"],
    "timetables.interval": ["timetables.builtin"],
    "timetables.simple": ["timetables.builtin", "timetables.partitioned"],
    "timetables.trigger": ["timetables.builtin", "timetables.partitioned"],
    "utils.db": ["utils.session"],
    "utils.edgemodifier": ["models.dependencies"],
}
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
        for source in sources if not name.startswith("_") else ():
            found = getattr(importlib.import_module(f"airflow.{source}"), name, sys)
            if not isinstance(found, ModuleType):
                setattr(sys.modules[module], name, found)
                return found
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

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
