"""What a backup says of itself. It is read before Django loads."""

from __future__ import annotations

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dagyard.config import DataFolder
from dagyard.errors import StartError

_FORMAT = 1
_MANIFEST = "backup.json"  # Written last, so a folder without it is not whole.


def _fingerprint(master_key: str) -> str:
    return hashlib.sha256(f"fingerprint {master_key}".encode()).hexdigest()[:16]


def write(folder: Path, *, made_at: str, files: int, keys: dict[str, Any]) -> None:
    facts = {"format": _FORMAT, "release": version("dagyard"), "made_at": made_at, "files": files}
    (folder / _MANIFEST).write_text(json.dumps(facts | {"master_key": _fingerprint(keys["master_keys"][0])}))


def read(folder: Path) -> dict[str, Any]:
    try:
        facts = dict(json.loads((folder / _MANIFEST).read_text()))
    except (OSError, ValueError):
        raise StartError(f"{folder} has no {_MANIFEST}, so it is not a backup, or was never finished.") from None
    if facts["format"] > _FORMAT:
        raise StartError(f"Dagyard {facts['release']} made this backup, in a newer format. Restore it with that.")
    if missing := [name for name in ("database.dump", "disks.tar") if not (folder / name).is_file()]:
        raise StartError(f"{folder} is not whole: it lacks {missing[0]}.")
    if (found := sum(path.is_file() for path in (folder / "storage").rglob("*"))) < facts["files"]:
        raise StartError(f"{folder} is not whole: it has {found:,} of its {facts['files']:,} stored files.")
    return facts


def put_keys(folder: Path, data: DataFolder, file: Path) -> None:
    wanted = read(folder)["master_key"]
    try:
        keys = json.loads(file.read_bytes())
        fits = wanted in map(_fingerprint, keys["master_keys"]) and keys["secret_key"]
    except (OSError, ValueError, KeyError, TypeError):
        raise StartError("The backup needs its master key. Give --keys the keys.json of the old data folder.") from None
    if not fits:
        raise StartError(f"{file} does not hold the master key that this backup was made under.")
    if data.keys() not in ({}, keys):
        raise StartError(f"{data.shared} is in use. Restore into a new or empty folder.")
    data.prepare(keys)
