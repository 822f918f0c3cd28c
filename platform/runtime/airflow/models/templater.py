"""Rendering an operator's template fields."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import jinja2

from airflow import templates
from airflow.exceptions import AirflowException
from airflow.models.expandinput import MappedArgument
from airflow.models.param import DagParam
from airflow.models.xcom_arg import XComArg
from airflow.utils.template import LiteralValue

if TYPE_CHECKING:
    from airflow.models.dag import DAG


class Templater:
    template_fields: Collection[str] = ()
    template_ext: Collection[str] = ()
    render_template_as_native_obj: bool | None
    _dag: DAG | None

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        dag = dag or self._dag
        return templates.environment(dag, native=self.render_template_as_native_obj) if dag else jinja2.Environment()

    def prepare_template(self) -> None:
        """Called before rendering, for subclasses to adjust their fields."""

    def resolve_template_files(self) -> None:
        """Put each template file's text in place of its name, for `prepare_template` to see."""
        environment = self.get_template_env()
        for name in self.template_fields:
            value = getattr(self, name)
            if isinstance(value, str) and value.endswith(tuple(self.template_ext)) and environment.loader:
                setattr(self, name, environment.loader.get_source(environment, value)[0])
        self.prepare_template()

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: jinja2.Environment | None = None) -> None:
        if type(self).prepare_template is not Templater.prepare_template:
            self.resolve_template_files()
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, set())

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Mapping[str, Any],
        jinja_env: jinja2.Environment | None,
        seen_oids: set[int],
    ) -> None:
        for name in template_fields:
            value = getattr(parent, name)
            try:
                if (rendered := self.render_template(value, context, jinja_env, seen_oids)) is not value:
                    setattr(parent, name, rendered)
            except jinja2.TemplateNotFound as error:
                raise AirflowException(
                    f"The field {name} names the template file {error.name!r}, which is neither beside the DAG's file "
                    "nor in its template_searchpath. If it is a command, end it with a space."
                ) from None
            except jinja2.TemplateError as error:
                raise type(error)(f"{error.message} (in the field {name})", *_line(error)) from None

    def render_template(
        self,
        content: Any,
        context: Mapping[str, Any],
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        seen = set() if seen_oids is None else seen_oids

        def render(value: Any) -> Any:
            return self.render_template(value, context, jinja_env, seen)

        if isinstance(content, str):
            return self._render_text(content, context, jinja_env)
        if isinstance(content, XComArg | DagParam | MappedArgument | LiteralValue):
            return content.resolve(context)
        if isinstance(content, dict):
            return {key: render(value) for key, value in content.items()}
        if isinstance(content, tuple) and hasattr(content, "_fields"):
            return type(content)(*map(render, content))
        for kind in (list, tuple, set):
            if isinstance(content, kind):
                return kind(map(render, content))
        if id(content) not in seen and (fields := getattr(content, "template_fields", None)):
            seen.add(id(content))
            self._do_render_template_fields(content, fields, context, jinja_env, seen)
        return content

    def _render_text(self, text: str, context: Mapping[str, Any], environment: jinja2.Environment | None) -> Any:
        is_file = text.endswith(tuple(self.template_ext))
        dag = self._dag or context.get("dag")
        if not (is_file or environment) and dag:
            native = self.render_template_as_native_obj
            if not (dag.render_template_as_native_obj if native is None else native) and templates.is_plain(text, dag):
                return text
        environment = environment or self.get_template_env(dag)
        return templates.render(environment.get_template(text) if is_file else environment.from_string(text), context)


def _line(error: jinja2.TemplateError) -> tuple[int, ...]:
    return (error.lineno,) if isinstance(error, jinja2.TemplateSyntaxError) else ()
