from __future__ import annotations

import re
from collections.abc import Iterable
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import Any, NoReturn

from airflow.exceptions import AirflowFailException


def get_email_address_list(addresses: str | Iterable[str] | None) -> list[str]:
    listed = re.split(r"[,;]", addresses) if isinstance(addresses, str) else addresses or ()
    return [each.strip() for each in listed if each.strip()]


def build_mime_message(
    mail_from: str | None,
    to: str | Iterable[str],
    subject: str,
    html_content: str,
    files: list[str] | None = None,
    cc: str | Iterable[str] | None = None,
    bcc: str | Iterable[str] | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: dict[str, Any] | None = None,
) -> tuple[EmailMessage, list[str]]:
    """The message, and all who are to get it."""
    named, copied, hidden = map(get_email_address_list, (to, cc, bcc))
    headers = {"From": mail_from, "To": ", ".join(named), "CC": ", ".join(copied), "Subject": subject}
    message = EmailMessage()
    for name, value in (headers | {"Date": formatdate()} | (custom_headers or {})).items():
        if value:
            message[name] = " ".join(str(value).split())
    message.set_content(html_content, subtype="html", charset=mime_charset, cte="base64")
    for path in map(Path, [files] if isinstance(files, str) else files or ()):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    return message, [*named, *copied, *hidden]


def send_email(*_: Any, **__: Any) -> NoReturn:
    raise AirflowFailException("This version of Dagyard cannot send mail, so the message was not sent.")


send_email_smtp = send_email
