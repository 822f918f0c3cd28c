from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowException
from airflow.utils.helpers import as_list
from dagyard_core import addresses, limits
from dagyard_runner import host
from dagyard_runner.text import printable

get_email_address_list = addresses.split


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


def _attachments(files: Any) -> Iterator[tuple[str, str]]:
    for path in map(Path, as_list(files)):
        if not path.is_file():
            raise FileNotFoundError(f"The attachment {path} does not exist. The working folder is {Path.cwd()}.")
        with path.open("rb") as file:
            yield path.name, base64.b64encode(file.read(limits.MAIL_BYTES + 1)).decode()


def send_email(
    to: str | Iterable[str],
    subject: str,
    html_content: str,
    files: Any = None,
    dryrun: bool = False,
    cc: str | Iterable[str] | None = None,
    bcc: str | Iterable[str] | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    from_email: str | None = None,
    custom_headers: dict[str, Any] | None = None,
    **_: Any,
) -> None:
    """Hands it to the outbox, which sends it and tries again if need be."""
    mail = {
        **{name: addresses.split(each) for name, each in (("to", to), ("cc", cc), ("bcc", bcc))},
        "subject": printable(str(subject or ""), 1000),
        "html": str(html_content or "").encode(errors="backslashreplace").decode(),
        "attachments": list(_attachments(files or [])),
        "headers": {str(name): str(value) for name, value in (custom_headers or {}).items()},
        "sender": from_email or "",
        "conn_id": conn_id or "",
    }
    if not dryrun:
        try:
            print(host.ask("mail_send", mail=mail))
        except host.HostError as error:
            raise AirflowException(str(error)) from None


send_email_smtp = send_email
