"""What a try leaves for the pages: its rendered templates, its links, the label of its map index and what it used."""

from __future__ import annotations

import inspect
import resource
from contextlib import suppress
from datetime import date, timedelta
from pathlib import PurePath
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.plugins_manager import contributions
from airflow.utils.context import Context
from dagyard_core import wire
from dagyard_runner import host, loader
from dagyard_runner.text import printable


def links(ti: TaskInstance) -> dict[str, str | None] | None:
    task = ti.task
    found = [*contributions("global_operator_extra_links"), *task.operator_extra_links]
    found += [link for link in contributions("operator_extra_links") if isinstance(task, tuple(link.operators))]
    urls: dict[str, str | None] = {}
    for link in found:
        try:
            is_old = "ti_key" not in inspect.signature(link.get_link).parameters
            url = link.get_link(task, ti.logical_date) if is_old else link.get_link(task, ti_key=ti.key)
            urls[printable(str(link.name), 200)] = printable(str(url)) if url else None
        except Exception as error:
            print(f"The link {link.name!r} could not be made: {loader.summary(error)}")
    return urls or None


def label(ti: TaskInstance, context: Context) -> str | None:
    with suppress(Exception):  # A task that failed may not have set what the template names.
        if template := context.get("map_index_template"):
            rendered: Any = ti.task.render_template(
                template, context, ti.task.dag.get_template_env(force_sandboxed=True)
            )
            return printable(str(rendered))
    return None


def _outline(value: Any, room: list[int], depth: int = 0) -> Any:
    """As JSON, cut short. Other objects are only named: printing one could be slow, or could fetch it."""
    room[0] -= 20
    if isinstance(value, dict | list | tuple):
        named, kept = value.items() if isinstance(value, dict) else enumerate(value), {}
        for name, each in named:
            if room[0] < 0 or depth > 6:
                kept["…"] = "…"
                break
            kept[printable(str(name), 200)] = _outline(each, room, depth + 1)
        return kept if isinstance(value, dict) else list(kept.values())
    if value is None or isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 1e18):
        return value
    is_plain = isinstance(value, str | date | timedelta | PurePath)
    text = printable(str(value), max(200, room[0])) if is_plain else f"<{type(value).__name__}>"
    room[0] -= len(text)
    return text


def tell_rendered(task: Any) -> None:
    with suppress(Exception):  # It is only for the page.
        values = ((name, getattr(task, name, None)) for name in task.template_fields)
        if fields := {name: _outline(each, [10_000]) for name, each in values if not _is_empty(each)}:
            host.tell(wire.RENDERED, fields=fields)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | dict | list | tuple) and not value)


def usage() -> dict[str, Any]:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    seconds = sum(each.ru_utime + each.ru_stime for each in both)
    return {"peak_memory": max(each.ru_maxrss for each in both) * 1024, "cpu_seconds": round(seconds, 3)}
