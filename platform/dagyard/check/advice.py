"""What in a project's code will not work here as it did. Its files are only searched."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from apps.deployments.mentions import code_in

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


def differences_in(root: Path, services: Collection[str]) -> Iterator[Note]:
    """`services` are those of the project's compose file."""
    differences = dict(_DIFFERENCES)
    if names := "|".join(map(re.escape, services)):
        pattern = rf"""(?://|@|(?i:host)\w*['"]?\s*[=:]\s*['"])({names})(?=[:/'"])|['"]({names}):\d+"""
        differences[pattern] = "{} is a service of the compose file, which does not run here."
    for path, text in code_in(root):
        for pattern, message in differences.items():
            if (match := re.search(pattern, text)) and ("session" not in match[0] or "airflow" in text):
                yield Note(path, text.count("\n", 0, match.start()) + 1, message.format(match[match.lastindex or 0]))
