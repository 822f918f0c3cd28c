"""Deploy keys, and the keys of hosts."""

from __future__ import annotations

import base64
import hashlib
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dagyard.errors import InvalidError
from dagyard_core.git_address import GitAddress

_LINE = re.compile(
    r"(?:(?P<hosts>[^\s@]\S*)\s+)?(?P<kind>ssh-[\w-]+|ecdsa-[\w-]+)\s+(?P<key>[\w+/]+=*)(\s.*)?", re.ASCII
)


def new_key() -> tuple[str, str]:
    """The private half and the public."""
    key, forms = Ed25519PrivateKey.generate(), serialization
    private = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption())
    return private.decode(), key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH).decode()


def known_hosts(text: str, address: GitAddress) -> str:
    """From lines as ssh-keyscan prints them. A key with no host before it is that of the address."""
    own, lines = address.host if address.port == 22 else f"[{address.host}]:{address.port}", []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            try:
                if not (match := _LINE.fullmatch(line)) or not line.isprintable():
                    raise ValueError
                serialization.load_ssh_public_key(f"{match['kind']} {match['key']}".encode())
            except (ValueError, UnsupportedAlgorithm):
                raise InvalidError(
                    f"Line {number} of the host keys is not a key, such as “ssh-ed25519 AAAA…”."
                ) from None
            lines.append(f"{match['hosts'] or own} {match['kind']} {match['key']}\n")
    return "".join(lines)


def fingerprints(pinned: str) -> list[str]:
    """As hosts publish them."""
    digests = [
        (hosts, hashlib.sha256(base64.b64decode(key)).digest()) for hosts, _, key in map(str.split, pinned.splitlines())
    ]
    return [f"{hosts} SHA256:{base64.b64encode(digest).decode().rstrip('=')}" for hosts, digest in digests]
