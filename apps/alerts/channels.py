"""Each kind of channel: what it must be told, and what it sends."""

from __future__ import annotations

import http.client
import json
import ssl
import time
from dataclasses import asdict
from typing import Any, ClassVar
from urllib.parse import SplitResult, urljoin, urlsplit

from apps.alerts.mailing import SendError
from apps.alerts.messages import Alert
from dagyard.errors import InvalidError
from dagyard.reach import Dialer, checked_url, port_of
from dagyard.signing import StandardSignature, new_secret
from dagyard_core import addresses, limits
from dagyard_sandbox.network import Egress

Json = dict[str, Any]
_SECONDS = 20
_MOST_REDIRECTS = 3


def checked_addresses(entries: list[str]) -> list[str]:
    if wrong := [entry for entry in entries if not addresses.plain(entry)]:
        raise InvalidError(f"“{wrong[0][:100]}” is not an email address.")
    if not 0 < len(entries) <= limits.MAIL_RECIPIENTS:
        raise InvalidError(f"A mail needs 1 to {limits.MAIL_RECIPIENTS} recipients.")
    return entries


class Kind:
    """Time-outs, redirects and the egress rule are here, once."""

    label: ClassVar[str]
    hint: ClassVar[str]

    def __init__(self, config: Json) -> None:
        self.config = config

    @classmethod
    def configure(cls, target: str, url: str, egress: Egress) -> Json:
        checked_url(egress, target, "The webhook")
        return {"url": target}

    @property
    def shown(self) -> str:
        """Where it sends, less what is secret."""
        return f"{urlsplit(self.config['url']).netloc}/…"

    def body(self, alert: Alert) -> Json:
        raise NotImplementedError

    def headers(self, body: bytes, message_id: str) -> dict[str, str]:
        return {}

    def send(self, alert: Alert, message_id: str, trust: ssl.SSLContext, egress: Egress) -> str:
        url, body = self.config["url"], json.dumps(self.body(alert)).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "Dagyard", **self.headers(body, message_id)}
        try:
            with Dialer(_SECONDS, egress) as dialer:
                for _ in range(_MOST_REDIRECTS + 1):
                    response = _post(dialer, checked_url(egress, url, "The URL"), body, headers, trust)
                    if response.status not in (307, 308):  # The others would turn it into a GET.
                        break
                    url = urljoin(url, response.headers.get("Location", ""))
                said = f"{response.status} {response.read(200).decode(errors='replace')}".strip()
        except (InvalidError, ValueError) as error:
            if not isinstance(error, ssl.SSLError):
                raise SendError(str(error), is_final=True) from None
            raise SendError(f"It cannot be reached: {error}") from None
        except (OSError, http.client.HTTPException) as error:
            raise SendError(f"It cannot be reached, or did not answer in {_SECONDS} s: {error}") from None
        if not 200 <= response.status < 300:
            wait = response.headers.get("Retry-After", "")
            is_final = response.status < 500 and response.status not in (408, 429)
            raise SendError(
                f"It answered {said}", is_final=is_final, wait=min(float(wait), 3600) if wait.isdecimal() else 0
            )
        return f"Sent. It answered {response.status}."


def _post(
    dialer: Dialer, parts: SplitResult, body: bytes, headers: dict[str, str], trust: ssl.SSLContext
) -> http.client.HTTPResponse:
    client = http.client.HTTPConnection(parts.hostname or "", port_of(parts))
    client.sock = dialer.connect(client.host, client.port)
    if parts.scheme == "https":
        client.sock = dialer.enter_context(trust.wrap_socket(client.sock, server_hostname=client.host))
    client.request(
        "POST", (parts.path or "/") + (parts.query and f"?{parts.query}"), body, headers | {"Host": parts.netloc}
    )
    return dialer.enter_context(client.getresponse())


class Email(Kind):
    label, hint = "Email", "Addresses, with commas between them"

    @classmethod
    def configure(cls, target: str, url: str, egress: Egress) -> Json:
        return {"addresses": checked_addresses(addresses.split(target))}

    @property
    def shown(self) -> str:
        return ", ".join(self.config["addresses"])


class Slack(Kind):
    label, hint = "Slack", "The URL of an incoming webhook"

    def body(self, alert: Alert) -> Json:
        def escaped(text: str) -> str:
            return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

        def literal(kind: str, text: str, **style: Any) -> Json:
            return {"type": f"rich_text_{kind}", "elements": [{"type": "text", "text": text, **style}]}

        title, facts = (
            f"[{alert.project}] {alert.title}",
            "\n".join(f"{name}: {value}" for name, value in alert.facts.items()),
        )
        # Rich text is never read as markup.
        parts = [
            literal("section", f"{title}\n", style={"bold": True}),
            *([literal("section", facts)] if facts else []),
        ]
        parts += [literal("preformatted", text) for text in (alert.error, alert.log) if text]
        parts.append(
            {"type": "rich_text_section", "elements": [{"type": "link", "url": alert.url, "text": "Open in Dagyard"}]}
        )
        return {"text": escaped(title), "mrkdwn": False, "blocks": [{"type": "rich_text", "elements": parts}]}


class PagerDuty(Kind):
    label, hint = "PagerDuty", "The integration key of an Events API v2 integration"

    @classmethod
    def configure(cls, target: str, url: str, egress: Egress) -> Json:
        if len(target) != 32 or not (target.isascii() and target.isalnum()):
            raise InvalidError("A PagerDuty integration key has 32 letters and digits.")
        if url:
            checked_url(egress, url, "PagerDuty's address")
        return {"key": target, "url": url or "https://events.pagerduty.com/v2/enqueue"}

    def body(self, alert: Alert) -> Json:
        event = {"routing_key": self.config["key"], "dedup_key": alert.incident}
        if alert.is_resolution:
            return event | {"event_action": "resolve"}
        payload = {
            "summary": alert.title[:1024],
            "source": alert.project,
            "severity": "info" if alert.event == "test" else "error",
            "class": alert.event,
            "custom_details": alert.facts | {"Error": alert.error, "Log": alert.log},
        }
        return event | {"event_action": "trigger", "payload": payload, "client": "Dagyard", "client_url": alert.url}


class Webhook(Kind):
    label, hint = "Webhook", "The URL to post to"

    @classmethod
    def configure(cls, target: str, url: str, egress: Egress) -> Json:
        return super().configure(target, url, egress) | {"secret": new_secret()}

    def body(self, alert: Alert) -> Json:
        return {name: value for name, value in asdict(alert).items() if name != "is_resolution"}

    def headers(self, body: bytes, message_id: str) -> dict[str, str]:
        signature = StandardSignature(self.config["secret"], message_id, now := str(int(time.time())), body)
        return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": str(signature)}


KINDS: dict[str, type[Kind]] = {"email": Email, "slack": Slack, "pagerduty": PagerDuty, "webhook": Webhook}
