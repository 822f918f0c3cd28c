"""A log as HTML, with its colours, levels and folding groups, and the search through one."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

from django.utils.safestring import SafeString

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
_LEVEL = re.compile(rf"\b({'|'.join(LEVELS)}|WARN)\b")
_ESCAPE = re.compile(r"\x1b\[([0-9;?]*)([A-Za-z])")
_GROUP = re.compile(r"(?:::|##\[)(end)?group(?:::|\])(.*)")
_LONGEST_LINE, _MOST_FOUND, _SEARCH_SECONDS = 2000, 1000, 0.5


def _levelled(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """A traceback is an error down to its exception. Any other line with no level is INFO."""
    in_traceback = False
    for line in lines:
        if in_traceback or line.startswith(("Traceback (most", "*** ")):
            in_traceback = line.startswith(("Traceback (most", " "))
            yield "ERROR" if not line.startswith("*** ") else "WARNING", line
        else:
            found = _LEVEL.search(line, 0, 100)
            yield ("WARNING" if found[1] == "WARN" else found[1]) if found else "INFO", line


def _coloured(line: str) -> str:
    if "\x1b" not in line:
        return escape(line, quote=False)
    first, *rest = _ESCAPE.split(line)
    html, colour, weight = [escape(first, quote=False)], "", ""
    for codes, command, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        for code in (each.lstrip("0") for each in codes.split(";")) if command == "m" else ():
            if code in ("38", "48"):  # What follows is a colour outside the usual sixteen.
                break
            colour = f"ansi-{code[1]}" if re.fullmatch("[39][0-7]", code) else "" if code in ("", "39") else colour
            weight = "fw-bold" if code == "1" else "" if code in ("", "22") else weight
        text = escape(text, quote=False)
        html.append(f'<span class="{colour} {weight}">{text}</span>' if text and (colour or weight) else text)
    return "".join(html)


def _line(level: str, line: str) -> str:
    shown = _coloured(line.removesuffix("\r").rpartition("\r")[2])  # A progress bar leaves only its last state.
    return shown if level == "INFO" else f'<span class="level-{level}">{shown}</span>'


def render(text: str) -> SafeString:
    """A group folds if it ends in this text, and starts open if it holds an error."""
    html: list[str] = []
    opened: list[tuple[int, str]] = []
    last_error = -1
    for level, line in _levelled(lines := text.split("\n")):
        if "group" in line and (mark := _GROUP.search(line, 0, 300)):
            if not mark[1]:
                opened.append((len(html), _coloured(mark[2])))
                html.append(f"<b>{opened[-1][1]}</b>\n")
            elif opened:
                start, title = opened.pop()
                html[start] = f"<details{' open' * (last_error > start)}><summary>{title or '…'}</summary>"
                html.append("</details>")
            continue
        last_error = len(html) if level in ("ERROR", "CRITICAL") else last_error
        html.append(f"{_line(level, line)}\n")
    whole = "".join(html)
    return SafeString(whole.removesuffix("\n") if not _GROUP.search(lines[-1], 0, 300) else whole)


class Found(NamedTuple):
    lines: list[tuple[int, SafeString]]  # Each with the position of its end.
    stopped_at: int | None  # If there is more to search.


def _lines_in(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        yield from lines
        if len(rest) > 1_000_000:
            yield rest[:-1]  # In place of a line end, so that positions stay right.
            rest = ""
    yield from [rest] * bool(rest)


def search(pieces: Iterable[str], start: int, words: str, level: str = "", most: int = _MOST_FOUND) -> Found:
    found, limit, words = [], time.monotonic() + _SEARCH_SECONDS, words.lower()
    wanted = LEVELS[LEVELS.index(level) :] if level in LEVELS else LEVELS
    for its_level, line in _levelled(_lines_in(pieces)):
        start += len(line) + 1
        if its_level in wanted and (at := line.lower().find(words)) >= 0:
            found.append((start, SafeString(_line(its_level, line[max(0, at - _LONGEST_LINE // 2) :][:_LONGEST_LINE]))))
        if len(found) == most or time.monotonic() > limit:
            return Found(found, start)
    return Found(found, None)
