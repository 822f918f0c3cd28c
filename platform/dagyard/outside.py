"""The services that an operator may run for Dagyard. Each is None where the embedded one serves."""

from __future__ import annotations

import os
from urllib.parse import urlsplit

from dagyard.errors import StartError


def _url(name: str, example: str, *schemes: str) -> str | None:
    url = os.environ.get(name, "").strip()
    try:
        if url and ((parts := urlsplit(url)).scheme not in schemes or parts.port == 0):
            raise ValueError
    except ValueError:  # The message leaves the value out, since it may hold a password.
        raise StartError(f"{name} must look like {example}, with a password's signs percent-encoded.") from None
    return url or None


def database() -> dict[str, str] | None:
    """As libpq's parameters."""
    if not (url := _url("DAGYARD_DATABASE_URL", "postgresql://user:password@host/name", "postgresql", "postgres")):
        return None
    import psycopg

    try:
        parameters = {name: str(value) for name, value in psycopg.conninfo.conninfo_to_dict(url).items()}
    except psycopg.ProgrammingError:
        raise StartError("DAGYARD_DATABASE_URL is malformed, or has a parameter that libpq does not know.") from None
    if "dbname" not in parameters:
        raise StartError("DAGYARD_DATABASE_URL must end in the database's name.")
    return parameters


def redis_url() -> str | None:
    return _url("DAGYARD_REDIS_URL", "redis://:password@host:6379/0", "redis", "rediss", "unix")


def bucket() -> tuple[str, str] | None:
    """Its name, and the folder in it."""
    if not (url := _url("DAGYARD_STORAGE_URL", "s3://bucket/folder", "s3")):
        return None
    return urlsplit(url).netloc, urlsplit(url).path.strip("/")
