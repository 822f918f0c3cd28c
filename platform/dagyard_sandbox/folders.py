"""Measuring and deleting folders that tenants write to. Neither follows a link, and neither minds a closed folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dagyard_sandbox.jail import Toolchain


def _as_owner(toolchain: Toolchain, *command: str | Path) -> str:
    """In a user namespace, an ordinary user may open all its own files, whatever their modes."""
    own = toolchain.programs / "bwrap", "--unshare-user", "--cap-add", "CAP_DAC_OVERRIDE", "--dev-bind", "/", "/"
    whole = [*(own if os.geteuid() else ()), *command]
    return subprocess.run(whole, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, errors="replace").stdout


def size(toolchain: Toolchain, folders: Iterable[Path]) -> int:
    """A file with several names counts once."""
    return int(_as_owner(toolchain, "du", "-skc", "--", *folders).split()[-2]) * 1024


def delete(toolchain: Toolchain, folders: list[Path]) -> None:
    _as_owner(toolchain, "rm", "-rf", "--", *folders)
    if left := list(filter(os.path.lexists, folders)):
        raise OSError(f"{left[0]} could not be deleted")
