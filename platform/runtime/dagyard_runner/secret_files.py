"""Putting a project's secret files at their paths. Only links to them are on its disk."""

from __future__ import annotations

import base64
import json
import os
from contextlib import ExitStack, suppress
from pathlib import Path

from dagyard_core import wire
from dagyard_runner.working_copy import locked

_RECORD = Path("/home/.dagyard-secret-files")


def _is_ours(path: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == wire.SECRET_FILES + path


def place(encoded: str) -> None:
    if (files := json.loads(encoded)) or _RECORD.exists():
        with ExitStack() as stack:
            with suppress(OSError):  # A task may have put a folder there.
                stack.enter_context(locked(_RECORD.with_suffix(".lock")))  # Sandboxes start side by side.
            _place(files)


def _place(files: dict[str, str]) -> None:
    # A link that was left would swallow whatever a task wrote to that path.
    with suppress(OSError, ValueError, TypeError):
        for path in json.loads(_RECORD.read_bytes()) if _RECORD.is_file() else ():
            if path not in files and _is_ours(path):
                os.unlink(path)
                if os.path.lexists(f"{path}.replaced"):
                    os.rename(f"{path}.replaced", path)
    for path, content in files.items():
        (kept := Path(wire.SECRET_FILES + path)).parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(base64.b64decode(content))
        kept.chmod(0o400)
        if not _is_ours(path) and not os.path.isdir(path):
            with suppress(OSError):  # A task has closed the folder.
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if os.path.lexists(path):
                    os.rename(path, f"{path}.replaced")
                os.symlink(kept, path)
    if files:
        with suppress(OSError):
            _RECORD.unlink(missing_ok=True)
            _RECORD.write_text(json.dumps(list(files)))
