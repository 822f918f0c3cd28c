"""Email addresses, as people write them in code and in forms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_ENTRY = re.compile(r'(?:"[^"]*"|[^,;\n])+')


def split(addresses: str | Iterable[str] | None) -> list[str]:
    """At commas, semicolons and line ends, though not inside a quoted name."""
    texts = [addresses] if isinstance(addresses, str) else addresses or ()
    return [entry for text in texts if text for each in _ENTRY.findall(str(text)) if (entry := each.strip())]


def plain(entry: str) -> str | None:
    """The address alone and in ASCII, from `a@b.example` or `Name <a@b.example>`. None if it is no address."""
    if re.sub(r'"[^"]*"', "", entry).count("<") > 1:
        return None
    local, _, domain = (entry[entry.rfind("<") + 1 : -1] if entry.endswith(">") else entry).strip().rpartition("@")
    with suppress(UnicodeError):
        domain = domain.encode("idna").decode().lower()
        is_host = re.fullmatch(rf"localhost|{_LABEL}(?:\.{_LABEL})+", domain[:300])
        if len(local) <= 64 and len(domain) <= 253 and is_host and re.fullmatch(rf"{_ATOM}(?:\.{_ATOM})*", local):
            return f"{local}@{domain}"
    return None
