"""Jinja, as operators' fields see it."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment, native_concat

if TYPE_CHECKING:
    from airflow.models.dag import DAG

DATE_FORMATS: dict[str, Callable[[date], str]] = {
    "ds": lambda moment: moment.strftime("%Y-%m-%d"),
    "ds_nodash": lambda moment: moment.strftime("%Y%m%d"),
    "ts": lambda moment: moment.isoformat(),
    "ts_nodash": lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda moment: moment.isoformat().replace("-", "").replace(":", ""),
}


def _filter(format_date: Callable[[date], str]) -> Callable[[date | None], str | None]:
    return lambda moment: None if moment is None else format_date(moment)


_FILTERS = {name: _filter(format_date) for name, format_date in DATE_FORMATS.items()}


def environment(dag: DAG, *, native: bool | None = None) -> jinja2.Environment:
    options: dict[str, Any] = {
        "loader": jinja2.FileSystemLoader([dag.folder, *map(os.fspath, dag.template_searchpath or ())], "utf-8-sig"),
        "undefined": dag.template_undefined,
        "extensions": ["jinja2.ext.do"],
        "cache_size": 0,
    }
    native = dag.render_template_as_native_obj if native is None else native
    made = (NativeEnvironment if native else jinja2.Environment)(**options | (dag.jinja_environment_kwargs or {}))
    made.globals.update(dag.user_defined_macros or {})
    made.filters.update(_FILTERS | (dag.user_defined_filters or {}))
    return made


def is_plain(text: str, dag: DAG) -> bool:
    """Whether Jinja, which also normalizes line ends, would give the text back as it is."""
    return not (dag.jinja_environment_kwargs or "{" in text or "\r" in text or text.endswith("\n"))


def render(template: jinja2.Template, context: Mapping[str, Any]) -> Any:
    # Template.render would copy the context, and so compute all its lazy values.
    variables: Any = ChainMap(context, template.globals)  # type: ignore[arg-type]
    join: Any = native_concat if isinstance(template.environment, NativeEnvironment) else "".join
    try:
        return join(template.root_render_func(template.new_context(variables, shared=True)))
    except Exception:
        template.environment.handle_exception()
