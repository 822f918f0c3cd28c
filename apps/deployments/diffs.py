"""Two versions of a file, as lines for a page."""

from __future__ import annotations

import difflib
from typing import NamedTuple

MOST_BYTES = 1_000_000
_MOST_LINES = 3000  # Between the first difference and the last. The comparison's time can grow with their square.
_CONTEXT = 3


class Line(NamedTuple):
    kind: str  # added, removed, same or note.
    text: str


def diff(old: bytes | None, new: bytes | None) -> list[Line]:
    if any(b"\0" in each or len(each) >= MOST_BYTES for each in (old or b"", new or b"")):
        return [Line("note", "The file is too large to compare, or is not text.")]
    before, after = ((each or b"").decode("utf-8-sig", "replace").splitlines() for each in (old, new))
    start = max(0, _alike(before, after) - _CONTEXT)
    end = max(0, _alike(before[start:][::-1], after[start:][::-1]) - 2 * _CONTEXT)
    before, after = (lines[start : len(lines) - end] for lines in (before, after))
    if max(len(before), len(after)) > _MOST_LINES:
        return [Line("note", f"The changes span more than {_MOST_LINES:,} lines.")]
    lines = []
    for group in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        lines.append(Line("note", f"Line {start + group[0][3] + 1}"))
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [
                Line("same", f"  {text}") if tag == "equal" else Line("removed", f"- {text}")
                for text in before[old_from:old_to]
            ]
            lines += [Line("added", f"+ {text}") for text in after[new_from:new_to] if tag != "equal"]
    return lines or [Line("note", "No line of text differs.")]


def _alike(one: list[str], other: list[str]) -> int:
    return next(
        (place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]),
        min(len(one), len(other)),
    )
