"""Hiding secrets in text that people will read."""

from __future__ import annotations

import base64
import functools
import html
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST = 5  # Hiding every "test" or "1" would garble a log and give the secret away besides.
_SECRET_NAME = re.compile(
    "access[-_]?key|api[-_]?key|authorization|connection_string|credential|keyfile_dict|passphrase|passwd|password"
    "|private[-_]?key|secret|service_account|token|webhook_url",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _hide(value: Any, name: str, found: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _hide(each, name if is_secret_name(name) else key, found) for key, each in value.items()}
    if isinstance(value, list):
        return [_hide(each, name, found) for each in value]
    if value is None or isinstance(value, bool) or not is_secret_name(name):
        return value
    found.append(str(value))
    return MASK


def redact(name: str, text: str, *, is_secret: bool = False) -> tuple[str, list[str]]:
    """A named value as it may be shown, and the secrets in it: all of it by its name, or its JSON's by their keys."""
    name = "secret" if is_secret else name
    found: list[str] = []
    try:
        hidden = _hide(json.loads(text), name, found)
    except (ValueError, RecursionError):
        hidden = None
    if is_secret_name(name):
        return MASK, [text, *found]
    return json.dumps(hidden) if found else text, found


def _restore(new: Any, old: Any, name: str) -> Any:
    if MASK not in json.dumps(new):
        return new
    if isinstance(new, dict):
        known = old if isinstance(old, dict) else {}
        return {key: _restore(each, known.get(key), name if is_secret_name(name) else key) for key, each in new.items()}
    if isinstance(new, list):
        olds = old if isinstance(old, list) else []
        shown = [_hide(each, name, []) for each in olds]
        # An item that is as it was shown may have moved. One that has changed is known only by its place.
        moved = [shown.index(each) if shown.count(each) == 1 else None for each in new]
        is_in_place = len(new) == len(olds) and all(found in (None, place) for place, found in enumerate(moved))
        places = range(len(new)) if is_in_place else moved
        return [
            _restore(each, None if place is None else olds[place], name)
            for each, place in zip(new, places, strict=True)
        ]
    if new == MASK and old is None:
        raise ValueError
    return old if new == MASK else new


def unredact(name: str, new: str, old: str | None, *, is_secret: bool = False) -> str:
    """An edit of what `redact` showed, with the secrets put back wherever their masks are left.

    Raises ValueError if it is not clear which secret a mask stands for.
    """
    if old is None or MASK not in new or not redact(name, old, is_secret=is_secret)[1]:
        return new
    try:
        return old if new == MASK else json.dumps(_restore(json.loads(new), json.loads(old), name))
    except (ValueError, RecursionError):
        if is_secret or is_secret_name(name):  # A new secret may have three stars in it.
            return new
        raise ValueError(
            f"It is not clear which secret each {MASK} stands for. Keep the JSON valid and the names and items around "
            "them as they were, or type those secrets again."
        ) from None


def _in_base64(secret: str) -> Iterator[str]:
    """By itself, as `base64` and PEM wrap it, and at each of the three places that it can have inside other text."""
    raw = secret.encode(errors="replace")
    for whole in (base64.b64encode(each).decode() for each in (raw, raw + b"\n")):
        yield whole
        yield from ("\n".join(re.findall(f".{{1,{width}}}", whole)) for width in (64, 76))
    for shift in range(3):
        # The characters at each end also depend on the neighbours.
        own = base64.b64encode(bytes(shift) + raw).decode()[-(-shift * 8 // 6) : (shift + len(raw)) * 8 // 6]
        yield from (own, own.replace("+", "-").replace("/", "_"), quote(own, safe=""))


@functools.lru_cache(maxsize=512)
def _spellings(secret: str) -> frozenset[str]:
    raw = secret.encode(errors="replace")
    quoted = quote(raw, safe=""), quote(raw), quote_plus(raw)
    lower = (re.sub("%..", lambda match: match[0].lower(), each) for each in quoted)
    escaped = json.dumps(secret)[1:-1], repr(secret)[1:-1], html.escape(secret), html.escape(secret, quote=False)
    as_jinja_escapes = escaped[2].replace("&quot;", "&#34;").replace("&#x27;", "&#39;")
    return frozenset((secret, as_jinja_escapes, *quoted, *lower, *escaped, *_in_base64(secret)))


def secrets_in_file(content: bytes) -> list[str]:
    """All of it, what it names as secret, and the lines that look like parts of a key."""
    text = content.decode(errors="replace").strip()
    pairs = re.findall(r"""(?m)^\W{0,20}([\w.-]{1,99})["']? ?[=:] *["']?([^\r\n]*?)["']?,?\r?$""", text[:100_000])
    named = [value for name, value in pairs if is_secret_name(name)]
    keys = re.findall(r"(?m)^[\w+/=-]{32,}(?=\r?$)", text)
    return [*[text] * (len(text) < 100_000), *redact("", text)[1][:100], *named[:100], *keys[:100]]


class Masker:
    """Masks a stream of text, in which a secret may be split between two pieces."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._held = ""

    def add(self, secrets: Iterable[str]) -> None:
        if (
            new := {each for secret in secrets for each in (secret, secret.strip()) if len(each) >= SHORTEST}
            - self.secrets
        ):
            self.secrets |= new
            spellings = {*self._spellings, *(spelling for secret in new for spelling in _spellings(secret))}
            self._spellings = sorted(spellings, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_value(self, value: Any, depth: int = 0) -> Any:
        """Of JSON. What is under a key named like a secret is hidden too."""
        if depth > 10:
            return MASK
        if isinstance(value, dict):
            return {
                self.mask(key): MASK if each and is_secret_name(key) else self.mask_value(each, depth + 1)
                for key, each in value.items()
            }
        if isinstance(value, list):
            return [self.mask_value(each, depth + 1) for each in value]
        return self.mask(value) if isinstance(value, str) else MASK if str(value) in self.secrets else value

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
