"""Plugins. A timetable needs no registration here, since it is only ever used in a process that imported its DAG."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from airflow import settings
from dagyard_core import sandbox_paths


class AirflowPlugin:
    name: str | None = None
    operators: Sequence[Any] = ()
    sensors: Sequence[Any] = ()
    hooks: Sequence[Any] = ()
    macros: Sequence[Any] = ()
    timetables: Sequence[Any] = ()
    listeners: Sequence[Any] = ()
    operator_extra_links: Sequence[Any] = ()
    global_operator_extra_links: Sequence[Any] = ()

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        pass


_plugins: list[type[AirflowPlugin]] | None = None


@functools.cache
def read_sources() -> dict[Path, bytes]:
    """The files that may define one. As deployed, so that every process of a sandbox has the same."""
    top = Path(sandbox_paths.SOURCE, os.path.relpath(settings.PLUGINS_FOLDER, sandbox_paths.HOME))
    texts = {
        Path(settings.PLUGINS_FOLDER, path.relative_to(top)): path.read_bytes()
        for path in sorted(top.rglob("*.py"))
        if path.is_file()
    }
    return {path: text for path, text in texts.items() if b"AirflowPlugin" in text}


def contributions(kind: str) -> list[Any]:
    """What all plugins give of one kind. Every task asks, so they are loaded only if one so much as mentions it."""
    if not any(kind.encode() in text for text in read_sources().values()):
        return []
    return [each for plugin in plugins() for each in getattr(plugin, kind)]


def plugins() -> list[type[AirflowPlugin]]:
    """Loaded when first needed, so that a broken plugin harms only the DAGs that use one."""
    from dagyard_runner import loader

    global _plugins
    if _plugins is not None:  # Also while they load, when one of them imports from another.
        return _plugins
    _plugins = []
    for path in read_sources():
        try:
            values = vars(loader.import_file(str(path))).values()
        except Exception as error:
            print(f"The plugin {path} did not load: {loader.summary(error)}")
            continue
        _plugins += [
            each for each in values if isinstance(each, type) and issubclass(each, AirflowPlugin) and each.name
        ]
    return _plugins
