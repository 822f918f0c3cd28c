"""Measuring, copying and deleting folders that tenants write to. None follows a link, or minds a closed folder."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dagyard_sandbox.jail import HOST_TENANT, Toolchain


def _as_owner(toolchain: Toolchain, *command: str | Path) -> subprocess.CompletedProcess[str]:
    """In a user namespace, an ordinary user may open all its own files, whatever their modes."""
    own = toolchain.programs / "bwrap", "--unshare-user", "--cap-add", "CAP_DAC_OVERRIDE", "--dev-bind", "/", "/"
    whole = [*(own if os.geteuid() else ()), *command]
    return subprocess.run(whole, capture_output=True, text=True, errors="replace")


def size(toolchain: Toolchain, folders: Iterable[Path]) -> int:
    """A file with several names counts once."""
    return int(_as_owner(toolchain, "du", "-skc", "--", *folders).stdout.split()[-2]) * 1024


def delete(toolchain: Toolchain, folders: list[Path]) -> None:
    _as_owner(toolchain, "rm", "-rf", "--", *folders)
    if left := list(filter(os.path.lexists, folders)):
        raise OSError(f"{left[0]} could not be deleted")


def pack(toolchain: Toolchain, folder: Path, archive: Path) -> None:
    """Exact times are kept, since they tell what a task wrote from what was deployed."""
    options = "--create", "--format=posix", "--sparse", "--warning=none"
    done = _as_owner(toolchain, "tar", *options, "--file", archive, "--directory", folder, ".")
    # From tar, 1 says that a file changed or went while it was read. From bwrap, that tar never ran.
    if done.returncode not in (0, 1) or not archive.exists():
        raise OSError(done.stderr)


def unpack(toolchain: Toolchain, archive: Path, folder: Path) -> None:
    delete(toolchain, [folder])
    folder.mkdir()
    options = "--extract", "--same-permissions", "--no-same-owner", "--delay-directory-restore"
    if (done := _as_owner(toolchain, "tar", *options, "--file", archive, "--directory", folder)).returncode:
        raise OSError(done.stderr)
    if os.geteuid() == 0:  # It also clears any set-user-id bit.
        subprocess.run(["chown", "-hR", f"{HOST_TENANT}:{HOST_TENANT}", folder], check=True)
