"""The egress rule, for addresses that tenants give us."""

from __future__ import annotations

import re
import socket
import threading
import time
from contextlib import ExitStack, suppress
from urllib.parse import SplitResult, urlsplit

from dagyard.errors import InvalidError
from dagyard_sandbox.network import Egress

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?")


def standing_of(egress: Egress, host: str, port: int) -> str:
    """`allowed` by the operator, or `public`. Raises InvalidError for an address that no sandbox may reach."""
    if (standing := egress.standing(host, port)) == "closed":
        raise InvalidError(
            f"{host}:{port} is a private address. Whoever runs the server can allow it, "
            "in DAGYARD_EGRESS_ALLOW or for your organization."
        )
    return standing


def checked_url(egress: Egress, url: str, what: str) -> SplitResult:
    """One that a tenant gives for us to call."""
    try:
        parts = urlsplit(url)
        is_sound = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        if parts.scheme not in ("http", "https") or not _HOST.fullmatch(parts.hostname or "") or not is_sound:
            raise ValueError
        standing_of(egress, parts.hostname or "", port_of(parts))
    except ValueError:
        raise InvalidError(f"{what} must be a URL such as https://host/path, with no password in it.") from None
    return parts


def port_of(url: SplitResult) -> int:
    return url.port or (80 if url.scheme == "http" else 443)


class Dialer(ExitStack):
    """Connects from the server itself, and cuts off what it has connected once the time is up."""

    def __init__(self, seconds: float, egress: Egress | None) -> None:
        """No rule applies to an address that the operator gave."""
        super().__init__()
        self._limit, self._egress = time.monotonic() + seconds, egress

    def connect(self, host: str, port: int) -> socket.socket:
        if self._egress:  # The address that is checked is the one that is used, however the name changes.
            standing_of(self._egress, host := socket.gethostbyname(host), port)
        link = self.enter_context(socket.create_connection((host, port), max(0.1, self._limit - time.monotonic())))
        # A time-out alone would let a server that answers a byte at a time go on for ever.
        timer = threading.Timer(self._limit - time.monotonic(), _cut, [self.enter_context(link.dup())])
        timer.daemon = True
        timer.start()
        self.callback(timer.cancel)
        return link


def _cut(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
