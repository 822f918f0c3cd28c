"""Speaking SMTP, to the operator's server or to a project's own."""

from __future__ import annotations

import mimetypes
import re
import smtplib
import socket
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from typing import Any

from django.conf import settings

from apps.alerts.messages import Mail
from apps.environments.variables import connection_in
from apps.projects.models import Project
from apps.vault.models import Connection, EnvironmentVariable
from dagyard.errors import InvalidError
from dagyard.mail_server import MailServer
from dagyard.reach import Dialer
from dagyard_core import addresses, connections
from dagyard_sandbox.network import Egress

DEFAULT_CONNECTION = "smtp_default"
_SECONDS = 60
# Those that we set, or that would let mail pass for someone else's.
_OUR_HEADERS = re.compile(
    r"(?i)from|sender|to|cc|bcc|subject|date|return-path|received|mime-version|message-id|(content|resent|dkim|arc|authentication)-.*"
)


class SendError(Exception):
    def __init__(self, message: str, *, is_final: bool = False, wait: float = 0, remaining: Sequence[str] = ()) -> None:
        """`remaining` are those who still lack a mail that others have got."""
        super().__init__(message)
        self.is_final, self.wait, self.remaining = is_final, wait, remaining


def _connection(project: Project, conn_id: str) -> dict[str, Any]:
    if variable := EnvironmentVariable.objects.filter(key=(name := f"AIRFLOW_CONN_{conn_id.upper()}")).first():
        return dict(connection_in(name, variable.reveal(project.wrapped_key)["text"]))
    row = Connection.objects.filter(key=conn_id).first()
    return dict(row.reveal(project.wrapped_key)) if row else {}


def server_for(project: Project, conn_id: str = "") -> MailServer | None:
    """The project's own if it has one. None if the operator has none either."""
    fields = _connection(project, conn_id or DEFAULT_CONNECTION)
    if not fields.get("host"):
        if not fields and conn_id not in ("", DEFAULT_CONNECTION):
            raise InvalidError(f"The project has no Connection {conn_id} to send mail through.")
        operators: MailServer | None = settings.MAIL_SERVER
        return operators
    extra = extra if isinstance(extra := fields.get("extra"), dict) else connections.extras(extra)
    no_ssl, no_tls = (str(extra.get(name)).lower() == "true" for name in ("disable_ssl", "disable_tls"))
    port = int(fields.get("port") or (587 if no_ssl else 465))
    tls = "implicit" if port == 465 and not no_ssl else "off" if no_tls else "required"
    user, password = str(fields.get("login") or ""), str(fields.get("password") or "")
    return MailServer(
        str(fields["host"]), port, tls, str(extra.get("from_email") or user), user, password, is_a_tenants=True
    )


def _one_line(text: str) -> str:
    """An encoded word in it would be decoded, line ends and all."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split()).replace("=?", "=\u200b?")


def _address(entry: str) -> Address:
    local, _, domain = (addresses.plain(entry) or "dagyard@localhost").rpartition("@")
    return Address(_one_line(parseaddr(entry)[0]) if "<" in entry else "", local, domain)


def with_headers(headers: dict[str, str]) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit", refold_source="none"))
    for name, value in headers.items():
        if re.fullmatch(r"[A-Za-z0-9-]{1,70}", name) and not _OUR_HEADERS.fullmatch(name) and name not in message:
            try:
                message[name] = line = _one_line(value)
            except Exception:  # The standard library's parser raises all sorts.
                raise InvalidError(f"The header {name} is malformed.") from None
            if line.isascii() and len(line) < 900:  # Folding would encode a long URL, which no reader then takes.
                del message[name]
                message.set_raw(name, line)
    return message


def compose(mail: Mail, server: MailServer, message_id: str) -> EmailMessage:
    message = with_headers(mail.headers)
    if server.is_a_tenants and not addresses.plain(mail.sender or server.sender):
        raise SendError("It has no sender. Give the Connection's extra a from_email.")
    message["From"] = sender = _address((server.is_a_tenants and mail.sender) or server.sender)
    if mail.sender and not server.is_a_tenants and "Reply-To" not in message:
        message["Reply-To"] = _address(mail.sender)
    for name, entries in (("To", mail.to), ("Cc", mail.cc)):
        if entries:
            message[name] = list(map(_address, entries))
    message["Subject"], message["Date"] = _one_line(mail.subject), formatdate()
    message["Message-ID"] = f"<{message_id}@{sender.domain}>"  # The same in a repeat, which mail programs then hide.
    message.set_content(mail.plain_text)
    message.add_alternative(mail.html, subtype="html")
    for name, content in mail.attachments:
        kind, packing = mimetypes.guess_type(f"file{name[-20:]}")
        kind = (
            kind
            if kind and not packing and not kind.startswith(("message", "multipart"))
            else "application/octet-stream"
        )
        message.add_attachment(content, *kind.split("/"), filename=_one_line(name))
    return message


def send(mail: Mail, server: MailServer, message_id: str, trust: ssl.SSLContext, egress: Egress | None) -> str:
    """Returns what to put in the history."""

    class Client(smtplib.SMTP):
        def _get_socket(self, host: str, port: int, timeout: object) -> socket.socket:
            link = dialer.connect(host, port)
            return (
                dialer.enter_context(trust.wrap_socket(link, server_hostname=host))
                if server.tls == "implicit"
                else link
            )

    message = compose(mail, server, message_id)
    sender = message["From"].addresses[0]
    everyone = mail.remaining or list(
        dict.fromkeys(filter(None, map(addresses.plain, (*mail.to, *mail.cc, *mail.bcc))))
    )
    try:
        with Dialer(_SECONDS, egress if server.is_a_tenants else None) as dialer:
            client = dialer.enter_context(closing(Client(server.host, server.port, local_hostname=sender.domain)))
            client.ehlo_or_helo_if_needed()
            if server.tls == "required" or (server.tls == "offered" and client.has_extn("starttls")):
                client.starttls(context=trust)
            if server.user and server.password:
                client.login(server.user, server.password)
            refused = client.sendmail(sender.addr_spec, everyone, message.as_bytes())
            with suppress(OSError):  # It has the mail.
                client.quit()
    except smtplib.SMTPRecipientsRefused as error:
        raise SendError(
            _refusals(error.recipients), is_final=all(code >= 500 for code, _ in error.recipients.values())
        ) from None
    except smtplib.SMTPResponseException as error:
        # A refused login or sender is for someone to mend, and the mail should then still go.
        is_final = error.smtp_code >= 500 and isinstance(error, smtplib.SMTPDataError)
        raise SendError(f"The mail server said {error.smtp_code} {error.smtp_error!r}", is_final=is_final) from None
    except (OSError, UnicodeError, InvalidError) as error:
        raise SendError(f"The mail server cannot be used: {error}") from None
    if later := [address for address, (code, _) in refused.items() if code < 500]:
        raise SendError(f"Sent to the others. {_refusals(refused)}", remaining=later)
    return f"Sent. {_refusals(refused)}".strip()


def _refusals(refused: dict[str, tuple[int, bytes]]) -> str:
    return " ".join(
        f"{address} was refused: {code} {reason.decode(errors='replace')}."
        for address, (code, reason) in refused.items()
    )
