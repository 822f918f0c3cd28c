"""What a try leaves for the pages: its operator's links, and the label of its map index."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from airflow.models.taskinstance import TaskInstance
from airflow.plugins_manager import contributions
from airflow.utils.context import Context
from dagyard_runner import loader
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
