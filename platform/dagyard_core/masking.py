"""Hiding secrets in text that people will read."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST = 5  # Hiding every "test" or "1" would garble a log and give the secret away besides.
_SECRET_NAME = re.compile(
    "access_key|api_?key|authorization|credential|keyfile_dict|passphrase|passwd|password|private_key|secret"
    "|service_account|token|webhook_url",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _hide(value: Any, name: str, found: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _hide(each, name if is_secret_name(name) else key, found) for key, each in value.items()}
    if isinstance(value, list):
        return [_hide(each, name, found) for each in value]
    if value is None or not is_secret_name(name):
        return value
    found.append(str(value))
    return MASK


def redact(name: str, text: str) -> tuple[str, list[str]]:
    """A named value as it may be shown, and the secrets in it: all of it by its name, or its JSON's by their keys."""
    found: list[str] = []
    try:
        hidden = _hide(json.loads(text), name, found)
    except (ValueError, RecursionError):
        hidden = None
    if is_secret_name(name):
        return MASK, [text, *found]
    return json.dumps(hidden) if found else text, found


def _restore(new: Any, old: Any) -> Any:
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _restore(each, old[key]) if key in old else each for key, each in new.items()}
    if isinstance(new, list) and isinstance(old, list):
        return [_restore(each, old[place]) if place < len(old) else each for place, each in enumerate(new)]
    return old if new == MASK else new


def unredact(name: str, new: str, old: str | None) -> str:
    """An edit of what `redact` showed, with the secrets put back wherever their masks are left."""
    if old is None or MASK not in new or not redact(name, old)[1]:
        return new
    try:
        return old if new == MASK else json.dumps(_restore(json.loads(new), json.loads(old)))
    except (ValueError, RecursionError):
        return new


def _spellings(secret: str) -> Iterator[str]:
    yield from (secret, quote(secret, safe=""), quote(secret), quote_plus(secret))
    yield from (json.dumps(secret)[1:-1], repr(secret)[1:-1])


class Masker:
    """Masks a stream of text, in which a secret may be split between two pieces."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._held = ""

    def add(self, secrets: Iterable[str]) -> None:
        if new := {secret for secret in secrets if len(secret) >= SHORTEST} - self.secrets:
            self.secrets |= new
            spellings = {*self._spellings, *(spelling for secret in new for spelling in _spellings(secret))}
            self._spellings = sorted(spellings, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def feed(self, text: str) -> str:
        """The part of the stream that is safe to show so far."""
        text = self._held + text
        cut = min((_open_end(text, spelling) for spelling in self._spellings), default=len(text))
        # Nor may the cut fall inside a secret that is already whole.
        while (start := min((_across(text, spelling, cut) for spelling in self._spellings), default=cut)) < cut:
            cut = start
        self._held = text[cut:]
        return self.mask(text[:cut])

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self.mask(held)


def _open_end(text: str, secret: str) -> int:
    """Where `text` begins to end in a beginning of `secret`."""
    start = max(0, len(text) - len(secret) + 1)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)


def _across(text: str, secret: str, cut: int) -> int:
    start = text.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
    return start if 0 <= start < cut else cut
