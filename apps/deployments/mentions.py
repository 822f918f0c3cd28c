"""The Variables, Connections and environment variables that a project's files name. They are only searched."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from apps.environments.imports import sources

_NAME = r"""['"]([\w.-]{1,250})['"]"""
_NO_DEFAULT = r"\s*(?:,\s*deserialize_json\s*=\s*\w+\s*)?,?\s*\)"
_PATTERNS = {
    "variable": rf"Variable\.get\(\s*(?:key\s*=\s*)?{_NAME}{_NO_DEFAULT}|\bvar\.(?:value|json)\.(?!get\b)(\w{{1,250}})",
    "connection": (
        rf"""(?i:conn_id)['"]?\s*[=:]\s*{_NAME}|(?:get_connection|Connection\.get|Hook)\(\s*{_NAME}"""
        r"|\{\{\s*conn\.(\w{1,250})\."
    ),
    "environment": rf"environ\[\s*{_NAME}\s*\](?!\s*=[^=])|(?:getenv|environ\.get)\(\s*{_NAME}\s*\)",
}
_SET_BY_THE_CODE = {
    "variable": rf"Variable\.set(?:default)?\(\s*(?:key\s*=\s*)?{_NAME}",
    "environment": rf"environ\[\s*{_NAME}\s*\]\s*=[^=]|environ\.setdefault\(\s*{_NAME}",
}


class Mention(NamedTuple):
    kind: str
    name: str


def code_in(root: Path) -> Iterator[tuple[str, str]]:
    """Each file's path, and its text less the lines that are comments."""
    return ((path, re.sub(r"(?m)^[ \t]*#.*", "", text)) for path, text in sources(root, (".py", ".sql", ".sh")))


def mentions(root: Path) -> dict[Mention, str]:
    """Those that the code gives no default and does not set itself, each with the first file that names it."""
    found: dict[Mention, str] = {}
    own: dict[Mention, str] = {}
    for path, text in code_in(root):
        for into, patterns in ((found, _PATTERNS), (own, _SET_BY_THE_CODE)):
            for kind, pattern in patterns.items():
                for match in re.finditer(pattern, text):
                    into.setdefault(Mention(kind, match[match.lastindex or 0]), path)
    return {mention: path for mention, path in found.items() if mention not in own}


def references_by_file(root: Path) -> dict[str, set[str]]:
    """Each as `kind:name`, with or without a default."""
    patterns = _PATTERNS | {"variable": _PATTERNS["variable"].replace(_NO_DEFAULT, "")}
    return {
        path: {
            f"{kind}:{match[match.lastindex or 0]}"
            for kind, each in patterns.items()
            for match in re.finditer(each, text)
        }
        for path, text in code_in(root)
    }
