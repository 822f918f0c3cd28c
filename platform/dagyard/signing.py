from __future__ import annotations

import base64
import hmac
import secrets

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


class StandardSignature:
    """As Standard Webhooks specifies. Raises ValueError for a secret that is not in its form."""

    def __init__(self, secret: str, message_id: str, timestamp: str, body: bytes = b"") -> None:
        key = base64.b64decode(secret.removeprefix(_PREFIX), validate=True)
        self._digest = hmac.new(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
        self.update = self._digest.update

    def __str__(self) -> str:
        return f"v1,{base64.b64encode(self._digest.digest()).decode()}"
