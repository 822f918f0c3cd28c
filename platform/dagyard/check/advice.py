"""What a project's code will need here, and what will not work as it did. Its files are only searched."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from apps.environments.imports import sources

_NAME = r"""['"]([\w.-]+)['"]"""
_VARIABLES = rf"Variable\.get\(\s*(?:key\s*=\s*)?{_NAME}|\bvar\.(?:value|json)\.(?:get\(\s*{_NAME}|(\w+))"
_CONNECTIONS = "|".join(
    [
        rf"""(?i:conn_id)['"]?\s*[=:]\s*{_NAME}""",
        rf"(?:get_connection|Connection\.get|\wHook)\(\s*{_NAME}",
        r"\{\{\s*conn\.(\w+)\.",
    ]
)
_DIFFERENCES = {
    r"session\.(execute|add|merge|delete)\(|\)\.delete\(synchronize|settings\.engine|sql_alchemy_conn|\bairflow_db\b": (
        "There is no Airflow database to write to or to run SQL on. Reading with session.query(…) works."
    ),
    r"docker\.sock": "The host's Docker socket is never offered. Set DOCKER_HOST to an engine of your own.",
    r"""[/@'"=](localhost|127\.0\.0\.1|host\.docker\.internal)\b""": (
        "Here {} is the task's own sandbox. Name a host that it can reach."
    ),
    r"""['" ]airflow (dags|tasks|variables|connections|db|trigger_dag|backfill)\b""": (
        "There is no airflow command in a task. Use the Python API or the REST API."
    ),
}


class Note(NamedTuple):
    file: str
    line: int
    message: str


class Advice(NamedTuple):
    variables: set[str]
    connections: set[str]
    differences: list[Note]


def advise(root: Path, services: Collection[str]) -> Advice:
    """`services` are those of the project's compose file."""
    advice, differences = Advice(set(), set(), []), dict(_DIFFERENCES)
    if names := "|".join(map(re.escape, services)):
        pattern = rf"""(?://|@|(?i:host)\w*['"]?\s*[=:]\s*['"])({names})(?=[:/'"])|['"]({names}):\d+"""
        differences[pattern] = "{} is a service of the compose file, which does not run here."
    for path, text in sources(root, (".py", ".sql", ".sh")):
        text = re.sub(r"(?m)^[ \t]*#.*", "", text)
        for found, pattern in ((advice.variables, _VARIABLES), (advice.connections, _CONNECTIONS)):
            found.update("".join(groups) for groups in re.findall(pattern, text))
        for pattern, message in differences.items():
            if (match := re.search(pattern, text)) and ("session" not in match[0] or "airflow" in text):
                line = text.count("\n", 0, match.start()) + 1
                advice.differences.append(Note(path, line, message.format(match[match.lastindex or 0])))
    return advice
