from __future__ import annotations

from typing import Any

from airflow.models.baseoperator import BaseOperator
from airflow.utils.email import send_email


class EmailOperator(BaseOperator):
    """A DAG that has one loads, and its other tasks run. The task itself fails, as Dagyard has no mail yet."""

    template_fields = ("to", "subject", "html_content", "files")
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
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to, self.cc, self.bcc, self.subject, self.html_content = to, cc, bcc, subject, html_content
        self.files, self.conn_id, self.custom_headers = files or [], conn_id, custom_headers
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset

    def execute(self, context: Any) -> None:
        send_email(self.to, self.subject, self.html_content)
