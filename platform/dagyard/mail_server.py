from __future__ import annotations

from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

from dagyard_core import addresses


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    tls: str  # implicit, required, offered or off. The middle two are STARTTLS.
    sender: str
    user: str = ""
    password: str = field(default="", repr=False)
    is_a_tenants: bool = False

    @classmethod
    def from_url(cls, url: str, sender: str) -> MailServer:
        parts = urlsplit(url)
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        is_local = parts.hostname in ("localhost", "127.0.0.1")
        # A password does not cross a network in the clear unless the operator says so.
        usual = "implicit" if parts.scheme == "smtps" else "off" if is_local else "required" if user else "offered"
        tls = parse_qs(parts.query).get("tls", [usual])[0]
        if parts.scheme not in ("smtp", "smtps") or not parts.hostname or tls not in (usual, "required", "off"):
            raise ValueError(
                "it must look like smtp://user:password@host:587, or smtps://…, with ?tls=required or ?tls=off"
            )
        sender = sender or (user if addresses.plain(user) else "dagyard@localhost")
        if not addresses.plain(sender):
            raise ValueError(f"{sender} is not an address")
        return cls(parts.hostname, parts.port or (465 if tls == "implicit" else 25), tls, sender, user, password)
