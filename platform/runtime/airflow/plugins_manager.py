"""Plugins. A timetable needs no registration here, since it is only ever used in a process that imported its DAG."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow import settings


class AirflowPlugin:
    name: str | None = None
    operators: Sequence[Any] = ()
    sensors: Sequence[Any] = ()
    hooks: Sequence[Any] = ()
    macros: Sequence[Any] = ()
    timetables: Sequence[Any] = ()

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        pass


_plugins: list[type[AirflowPlugin]] | None = None


def plugins() -> list[type[AirflowPlugin]]:
    """Loaded when first needed, so that a broken plugin harms only the DAGs that use one."""
    from dagyard_runner import loader

    global _plugins
    if _plugins is not None:  # Also while they load, when one of them imports from another.
        return _plugins
    _plugins = []
    for path in sorted(Path(settings.PLUGINS_FOLDER).rglob("*.py")):
        if b"AirflowPlugin" not in path.read_bytes():
            continue
        try:
            values = vars(loader.import_file(str(path))).values()
        except Exception as error:
            print(f"The plugin {path} did not load: {loader.summary(error)}")
            continue
        _plugins += [
            each for each in values if isinstance(each, type) and issubclass(each, AirflowPlugin) and each.name
        ]
    return _plugins
