"""Bringing the database up to this release, which every role does as it starts."""

from __future__ import annotations

import logging
import time

import psycopg
from cryptography.fernet import InvalidToken
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from apps.projects import keys
from apps.projects.models import Project
from dagyard import db
from dagyard.errors import StartError

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60


def _connect() -> None:
    """Without the pool, which would hide the reason. A database that starts with us gets a minute."""
    limit, reason = time.monotonic() + _PATIENCE_SECONDS, ""
    while time.monotonic() < limit:
        try:
            return psycopg.connect(psycopg.conninfo.make_conninfo("connect_timeout=4", **settings.DATABASE)).close()
        except psycopg.OperationalError as error:
            if reason != (reason := db.first_line(error)):
                log.warning("Waiting for PostgreSQL: %s", reason)
            time.sleep(1)
    raise StartError(f"Cannot use the database: {reason}")


def upgrade() -> None:
    _connect()
    db.query("SELECT pg_advisory_lock(hashtextextended('migrations', 0))")
    try:
        executor = MigrationExecutor(connection)
        known, applied = executor.loader.disk_migrations, executor.loader.applied_migrations
        if unknown := sorted(set(applied) - set(known)):
            raise StartError(
                f"A newer release of Dagyard has used this data (it applied {'.'.join(unknown[-1])}), so this one "
                "would damage it. Run that release, or restore a backup from before the upgrade."
            )
        if set(known) - set(applied):
            call_command("migrate", verbosity=0)
    finally:
        db.query("SELECT pg_advisory_unlock(hashtextextended('migrations', 0))")
    try:
        for wrapped in Project.objects.order_by("-pk").values_list("wrapped_key", flat=True)[:1]:
            keys.master().decrypt(wrapped)
    except InvalidToken:
        raise StartError(
            f"{settings.DATA.keys_file} does not open this database's secrets. Put the right file there. "
            "With several machines, DAGYARD_SHARED must be the same folder on each."
        ) from None
