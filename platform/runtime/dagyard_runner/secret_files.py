"""Putting a project's secret files at their paths. Only links to them are on its disk."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from dagyard_core import sandbox_paths
from dagyard_runner.working_copy import locked

_RECORD = Path("/home/.dagyard-secret-files")


def _is_ours(path: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == sandbox_paths.SECRET_FILES + path


def place(encoded: str, revision: int) -> None:
    """A project's sandboxes share the links, and start side by side. The one with the newest `revision` decides."""
    for path, content in (files := json.loads(encoded)).items():
        (kept := Path(sandbox_paths.SECRET_FILES + path)).parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(base64.b64decode(content))
        kept.chmod(0o400)
    if not (files or _RECORD.exists()):
        return
    with ExitStack() as stack:
        last, linked = 0, []
        with suppress(OSError, ValueError, TypeError):  # A task may have put anything there.
            stack.enter_context(locked(_RECORD.with_suffix(".lock")))
            first, *rest = json.loads(_RECORD.read_bytes()) if _RECORD.is_file() else [0]
            last, linked = int(first), list(map(str, rest))
        if revision >= last:
            _unlink(path for path in linked if path not in files)
            with suppress(OSError):
                _RECORD.unlink(missing_ok=True)
                _RECORD.write_text(json.dumps([revision, *files]))
        _link(path for path in files if revision >= last or path in linked)


def _unlink(paths: Iterable[str]) -> None:
    """A link that was left would swallow whatever a task wrote to that path."""
    for path in filter(_is_ours, paths):
        with suppress(OSError):
            os.unlink(path)
            if os.path.lexists(f"{path}.replaced"):
                os.rename(f"{path}.replaced", path)


def _link(paths: Iterable[str]) -> None:
    for path in paths:
        if not _is_ours(path) and not os.path.isdir(path):
            with suppress(OSError):  # A task has closed the folder.
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if os.path.lexists(path):
                    os.rename(path, f"{path}.replaced")
                os.symlink(sandbox_paths.SECRET_FILES + path, path)
