"""The environment variables that a project's code starts with."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from dagyard.errors import InvalidError
from dagyard_core import airflow_settings, connections
from dagyard_core.masking import redact
from dagyard_core.sandbox_paths import HOME

VALUE_BYTES = 100_000  # Linux starts no program with a variable of over 128 KB.
TOTAL_BYTES = 1_000_000
_SHORT_FOR_A_SECRET = re.compile(r"(?i)(^|_)(PASS|PWD?|KEY|PAT|DSN|AUTH|SALT)$")
_OURS = re.compile(r"DAGYARD_.*|AIRFLOW_(HOME|CONFIG)|AIRFLOW__CORE__(DAGS|PLUGINS)_FOLDER|HOME|PYTHONHOME")


def of_deployment(dags_folder: str, dialect: int, config_file: str, base_url: str) -> dict[str, str]:
    dags = os.path.normpath(f"{HOME}/{dags_folder}")
    return {
        "AIRFLOW_HOME": HOME,
        "AIRFLOW__CORE__DAGS_FOLDER": dags,
        "AIRFLOW__CORE__PLUGINS_FOLDER": f"{HOME if dags == HOME else os.path.dirname(dags)}/plugins",
        "DAGYARD_CONFIG": config_file,
        "DAGYARD_DIALECT": str(dialect),
        "DAGYARD_URL": base_url,
    }


def check(name: str, text: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", name):
        raise InvalidError(f"“{name[:60]}” cannot name an environment variable. Use letters, digits and underscores.")
    if _OURS.fullmatch(name):
        raise InvalidError(f"{name} is set by Dagyard.")
    if "\0" in text or len(text.encode()) > VALUE_BYTES:
        raise InvalidError(f"The value of {name} must be under {VALUE_BYTES:,} bytes, with no NUL.")
    try:
        airflow_settings.check(airflow_settings.from_environment({name: text}))
        connection_in(name, text)
    except ValueError as error:
        raise InvalidError(f"{name}: {error}") from None


def is_valid(name: str, text: str) -> bool:
    try:
        check(name, text)
    except InvalidError:
        return False
    return True


def connection_in(name: str, text: str) -> Mapping[str, object]:
    if not name.startswith("AIRFLOW_CONN_") or not text.strip():
        return {}
    fields = dict(json.loads(text)) if text.lstrip().startswith("{") else connections.from_uri(text)
    if not re.fullmatch(r"[0-9]{0,5}", str(fields.get("port") or "")):
        raise ValueError("Its port is not a number.")
    return fields


def secrets_in(name: str, text: str) -> Iterator[str]:
    """By its name, or since it is a Connection or a URL with a password."""
    yield from [text] if text and _SHORT_FOR_A_SECRET.search(name) else redact(name, text)[1]
    yield from re.findall(r"://[^\s:/@]*:([^\s/@]+)@", text)
    with suppress(ValueError):
        fields = connection_in(name, text)
        extra = fields.get("extra") or ""
        yield from filter(None, [str(fields.get("password") or "")])
        yield from redact("", extra if isinstance(extra, str) else json.dumps(extra))[1]
