from __future__ import annotations

from typing import Any

from airflow.models.baseoperator import BaseOperator
from airflow.models.templater import Templater
from airflow.utils.email import send_email


class EmailOperator(BaseOperator):
    template_fields = ("to", "cc", "bcc", "subject", "html_content", "files")
    template_ext = (".html",)

    def __init__(
        self,
        *,
        to: Any,
        subject: str,
        html_content: str,
        files: Any = None,
        cc: Any = None,
        bcc: Any = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: dict[str, Any] | None = None,
        from_email: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to, self.cc, self.bcc, self.subject, self.html_content = to, cc, bcc, subject, html_content
        self.files, self.conn_id, self.custom_headers = files or [], conn_id, custom_headers
        self.mime_subtype, self.mime_charset, self.from_email = mime_subtype, mime_charset, from_email

    def render_template_fields(self, context: Any, jinja_env: Any = None) -> None:
        """An attachment named report.html is a path, where any other field would take it for a template's name."""
        files, self.files = self.files, []
        super().render_template_fields(context, jinja_env)
        paths = Templater()
        paths._dag, paths.render_template_as_native_obj = self._dag, self.render_template_as_native_obj
        self.files = paths.render_template(files, context, jinja_env)

    def execute(self, context: Any) -> None:
        more = {name: getattr(self, name) for name in ("cc", "bcc", "conn_id", "from_email", "custom_headers")}
        send_email(self.to, self.subject, self.html_content, self.files, **more)
