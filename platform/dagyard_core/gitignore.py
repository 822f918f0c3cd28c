"""The patterns of a .gitignore, as git reads them. One that git cannot read matches nothing."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple


class Pattern(NamedTuple):
    parts: tuple[str, ...]  # Each as fnmatch takes it, or `**`.
    ignores: bool
    only_folders: bool

    def matches(self, path: Sequence[str]) -> bool:
        """The path itself, and not a folder above it."""
        reached = {0}
        for part in self.parts:
            if part == "**":
                reached = set(range(min(reached, default=len(path) + 1), len(path) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(path) and fnmatch.fnmatchcase(path[at], part)}
        return len(path) in reached


def _part(text: str) -> str:
    escaped = re.sub(
        r"\\(.)|\[\^", lambda match: "[!" if not match[1] else f"[{match[1]}]" if match[1] in "*?[" else match[1], text
    )
    return "**" if len(text) > 1 and not text.strip("*") else escaped


def patterns(text: str) -> list[Pattern]:
    found = []
    for line in text.splitlines():
        line = re.sub(r"(?<!\\) +$", "", line[:1000])
        body = line.removeprefix("!").removesuffix("/")
        if not body or line.startswith("#") or body.replace("\\\\", "").endswith("\\"):
            continue
        parts = [_part(each) for each in (body.removeprefix("/") if "/" in body else f"**/{body}").split("/")]
        # At the end, ** is all that is inside, and not the folder itself.
        found.append(Pattern((*parts, *["*"] * (parts[-1] == "**")), not line.startswith("!"), line.endswith("/")))
    return found


def verdict(rules: Sequence[Pattern], path: Sequence[str], *, is_folder: bool) -> bool | None:
    """Whether they ignore it, or None if they say nothing of it. The last that matches decides."""
    applying = (rule for rule in reversed(rules) if is_folder or not rule.only_folders)
    return next((rule.ignores for rule in applying if rule.matches(path)), None)
