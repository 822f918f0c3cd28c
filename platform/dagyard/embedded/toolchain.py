"""The programs that Dagyard fetches once, and where they are kept.

Each folder's name holds a digest of what went into it, so an upgrade makes new ones beside the old.
"""

from __future__ import annotations

import asyncio
import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import dagyard_core
from dagyard import config
from dagyard.errors import StartError
from dagyard_sandbox.jail import LIBRARY, PYTHON_PREFIX, Toolchain

# A data folder can be read only by the major version of PostgreSQL that made it.
SERVICES = ("postgresql 18.*", "redis-server >=7", "bubblewrap >=0.11", "passt >=2025")
PYTHON = ("python 3.12.*",)
_SANDBOX_LOCK = config.BUNDLE / "requirements/sandbox.txt"
_RUNTIME = config.BUNDLE / "platform/runtime"
_SOURCES = (_RUNTIME / "airflow", _RUNTIME / "dagyard_runner", Path(dagyard_core.__file__).parent)
_COMPLETE = ".complete"


def _place(name: str, *ingredients: bytes) -> Path:
    return config.cache_folder() / f"{name}-{hashlib.sha256(b'|'.join(ingredients)).hexdigest()[:12]}"


@functools.cache
def locate() -> Toolchain:
    code = [path.name.encode() + path.read_bytes() for top in _SOURCES for path in sorted(top.rglob("*.py"))]
    return Toolchain(
        programs=_place("services", repr(SERVICES).encode()) / "bin",
        python=_place("python", repr(PYTHON).encode(), _SANDBOX_LOCK.read_bytes()),
        library=_place("library", repr(PYTHON).encode(), *code),
    )


def _steps() -> dict[Path, Callable[[Path], None]]:
    tools = locate()
    return {tools.programs.parent: _fetch_services, tools.python: _fetch_python, tools.library: _copy_library}


def ensure() -> Toolchain:
    # In a process of its own, so that the one which stays does not keep the installer's memory.
    if not all((folder / _COMPLETE).exists() for folder in _steps()):
        done = subprocess.run([sys.executable, "-P", "-m", __name__], stdout=sys.stderr, umask=0o022)
        if done.returncode:
            raise StartError(
                "Could not fetch the programs that Dagyard needs; the cause is above. The first start needs to reach "
                "conda-forge and PyPI, or mirrors named in DAGYARD_CONDA_CHANNEL and UV_DEFAULT_INDEX."
            )
    return locate()


def install_from_conda(specs: tuple[str, ...], folder: Path, mounted_at: str | None = None) -> None:
    import rattler

    async def install() -> None:
        cache = config.cache_folder() / "conda"
        records = await rattler.solve(
            [os.environ.get("DAGYARD_CONDA_CHANNEL", "conda-forge")],
            specs,
            gateway=rattler.Gateway(cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        print(f"  {len(records)} packages, {sum(record.size or 0 for record in records) / 1e6:.0f} MB", flush=True)
        await rattler.install(records, folder, cache / "packages", alternative_target_prefix=mounted_at)

    asyncio.run(install())


def _fetch_services(folder: Path) -> None:
    print("Fetching PostgreSQL, Redis, bubblewrap and passt (only this once)", flush=True)
    install_from_conda(SERVICES, folder)


def _fetch_python(folder: Path) -> None:
    import uv

    print("Fetching the Python that DAGs run on (only this once)", flush=True)
    install_from_conda(PYTHON, folder, PYTHON_PREFIX)
    python = folder / "bin/python"
    install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--system-certs", "--link-mode=copy", "--require-hashes"]
    subprocess.run([*install, "--no-cache", "--python", python, "-r", _SANDBOX_LOCK], check=True, cwd=folder)
    (packages,) = {path.resolve() for path in folder.glob("lib/python3*/site-packages")}
    (packages / "dagyard.pth").write_text(f"{LIBRARY}\n")
    _compile(packages.parent)


def _copy_library(folder: Path) -> None:
    for top in _SOURCES:
        for source in top.rglob("*.py"):
            target = folder / source.relative_to(top.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    _compile(folder)


def _compile(folder: Path) -> None:
    """A sandbox cannot write bytecode beside these files, and would compile them at every start."""
    subprocess.run([locate().python / "bin/python", "-I", "-m", "compileall", "-qq", "-j0", folder], check=False)


def _install() -> None:
    config.cache_folder().mkdir(parents=True, exist_ok=True)
    with (config.cache_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for folder, make in _steps().items():
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                (folder / _COMPLETE).touch()


if __name__ == "__main__":
    try:
        _install()
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(f"{type(error).__name__}: {error}")
