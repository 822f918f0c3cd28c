"""A backup is a folder: the database as pg_dump writes it, storage's files, and a tar of the projects' disks.

The database goes first. A file is stored before the row that names it, and none is deleted while a backup holds its
lock, so every file that the dump names is still there to copy, but for a project whose removal had begun.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from django.conf import settings
from django.core.files import File

from dagyard import db
from dagyard.backups import manifest
from dagyard.embedded import toolchain
from dagyard.errors import StartError
from dagyard.storage import KEEP_FILES, store
from dagyard_sandbox import folders


def _postgres(program: str, *arguments: str | Path) -> None:
    parameters = dict(settings.DATABASE)
    secret = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    command = [toolchain.ensure().programs / program, "--no-owner", "--no-privileges", "--no-comments", *arguments]
    command.append(f"--dbname={psycopg.conninfo.make_conninfo(**parameters)}")
    if (done := subprocess.run(command, env=os.environ | secret, capture_output=True, text=True)).returncode:
        raise StartError(f"{program} failed: {done.stderr.strip()[:1000]}")


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, *db.PASSING_ERRORS) as error:
        raise StartError(f"{what}: {db.first_line(error)}") from None


def _has_tables() -> bool:
    return bool(db.query("SELECT to_regclass('django_migrations') AS found")[0].found)


def _check_settings() -> None:
    """Under other settings than the service's, an empty database or storage would be copied without complaint."""
    advice = "Run this with the settings that the service has."
    if not _has_tables():
        raise StartError(f"The database is empty. {advice}")
    if (newest := db.query(_NEWEST_ARCHIVE)) and not store.exists(newest[0].archive):
        raise StartError(f"Storage lacks the newest deployment, {newest[0].archive}. {advice}")


def make(folder: Path, *, with_keys: bool) -> str:
    """Returns what to tell the operator."""
    data = settings.DATA
    if folder.is_relative_to(data.shared) or (folder.exists() and os.listdir(folder)):
        raise StartError(f"{folder} must be a new or empty folder, outside the data folder.")
    with _explained("The backup failed, and cannot be used"):
        db.query(f"SELECT pg_advisory_lock({KEEP_FILES})")  # Until this process ends.
        _check_settings()
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        began = datetime.now(UTC).isoformat(timespec="seconds")
        with data.keys_locked():  # So that the key is not rotated in mid-dump.
            _postgres("pg_dump", "--format=custom", f"--file={folder / 'database.dump'}")
            keys = data.keys()
        count = 0
        for name, _ in store.files(""):
            (target := folder / "storage" / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError), store.open(name) as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
                count += 1
        data.disks.mkdir(exist_ok=True)
        folders.pack(toolchain.locate(), data.disks, folder / "disks.tar")
        if with_keys:
            (folder / "keys.json").write_text(json.dumps(keys))
        db.query("SELECT 1")  # It fails if the connection, and with it the lock, was lost on the way.
        os.sync()
        manifest.write(folder, made_at=began, files=count, keys=keys)
        os.sync()
    about_the_key = (
        "It includes the master key, so whoever has it can read every secret."
        if with_keys
        else f"The master key is NOT in it, and it cannot be restored without. Keep a copy of {data.keys_file} "
        "somewhere else."
    )
    return f"{folder} holds the database as of {began}, {count:,} stored files and the disks.\n{about_the_key}"


def restore(folder: Path) -> str:
    """The database goes in one transaction, after every file is written, so a restore that fails can be run again."""
    disks = settings.DATA.disks
    draft = disks.with_suffix(".new")
    with _explained("The restore failed, and can be run again"):
        if not _has_tables():
            if disks.exists():
                raise StartError(f"{disks} exists, and may be newer than the backup. Move it away first.")
            for path in (path for path in (folder / "storage").rglob("*") if path.is_file()):
                store.delete(name := str(path.relative_to(folder / "storage")))
                with path.open("rb") as file:
                    store.save(name, File(file))
            folders.unpack(toolchain.ensure(), folder / "disks.tar", draft)
            os.sync()
            _postgres("pg_restore", "--single-transaction", folder / "database.dump")
        elif disks.exists() or not draft.exists():
            raise StartError("The database is in use. Restore into a new data folder, or an empty database.")
        draft.rename(disks)
        db.query("ANALYZE")
    return (
        f"Restored as of {manifest.read(folder)['made_at']}. Once it is started, schedules go on from then, "
        "so first stop the service that it came from."
    )


_NEWEST_ARCHIVE = """
SELECT archive FROM deployments_deployment deployment JOIN projects_project project ON project.id = project_id
WHERE archive <> '' AND project.expires_at IS NULL ORDER BY deployment.id DESC LIMIT 1
"""
