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
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dagyard_core
from dagyard import config
from dagyard.errors import StartError
from dagyard_core.limits import MB
from dagyard_sandbox.jail import COMMAND, LIBRARY, PROGRAMS_PREFIX, PYTHON_PREFIX, Toolchain

# A data folder can be read only by the major version of PostgreSQL that made it.
POSTGRES_MAJOR = "18"
SERVICES = (f"postgresql {POSTGRES_MAJOR}.*", "redis-server >=7", "bubblewrap >=0.11", "passt >=2025", "openssh")
PYTHONS = ("3.10", "3.11", "3.12", "3.13")
DEFAULT_PYTHON = "3.12"
PROGRAMS_BYTES = 2000 * MB
_SANDBOX_LOCK = config.BUNDLE / "requirements/sandbox.txt"
_RUNTIME = config.BUNDLE / "platform/runtime"
_SOURCES = (_RUNTIME / "airflow", _RUNTIME / "dagyard_runner", Path(dagyard_core.__file__).parent)
_COMPLETE = ".complete"
_FAILED = "The download failed: "


class FetchError(StartError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            "Could not fetch the programs that Dagyard needs; the cause is above. The first start needs to reach "
            "conda-forge and PyPI, or mirrors named in DAGYARD_CONDA_CHANNEL and UV_DEFAULT_INDEX."
        )
        self.cause = cause


def _place(name: str, *ingredients: bytes) -> Path:
    return config.cache_folder() / f"{name}-{hashlib.sha256(b'|'.join(ingredients)).hexdigest()[:12]}"


def _library_files() -> Iterator[tuple[Path, Path]]:
    """Each with its place in the library."""
    for top in _SOURCES:
        for path in sorted(top.rglob("*")):
            if path.suffix in (".py", ".txt"):
                yield path, path.relative_to(top.parent)


@functools.cache
def _library_digest() -> bytes:
    return hashlib.sha256(b"|".join(bytes(place) + path.read_bytes() for path, place in _library_files())).digest()


@functools.cache
def locate(python: str = DEFAULT_PYTHON, programs: tuple[str, ...] = ()) -> Toolchain:
    return Toolchain(
        programs=_place("services", repr(SERVICES).encode()) / "bin",
        python=_place("python", python.encode(), _SANDBOX_LOCK.read_bytes()),
        library=_place("library", python.encode(), _library_digest()),
        extra_programs=_place("programs", repr(programs).encode()) if programs else None,
    )


def _steps(python: str, programs: tuple[str, ...]) -> dict[Path, Callable[[Path], None]]:
    """Those that are still to do."""
    tools = locate(python, programs)
    steps: dict[Path | None, Callable[[Path], None]] = {
        tools.programs.parent: _fetch_services,
        tools.python: functools.partial(_fetch_python, python),
        tools.library: functools.partial(_copy_library, tools.python),
        tools.extra_programs: functools.partial(_fetch_programs, programs),
    }
    return {folder: step for folder, step in steps.items() if folder and not (folder / _COMPLETE).exists()}


def ensure(
    python: str = DEFAULT_PYTHON, programs: tuple[str, ...] = (), say: Callable[[str], Any] = sys.stderr.write
) -> Toolchain:
    if _steps(python, programs):
        # In a process of its own, so that the one which stays does not keep the installer's memory.
        command = [sys.executable, "-P", "-m", __name__, python, *programs]
        said = []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, umask=0o022
        ) as process:
            for line in process.stdout or ():
                say(line)
                said.append(line)
        if process.returncode:
            raise FetchError("".join(said).rpartition(_FAILED)[2].strip())
    return locate(python, programs)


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
        size = sum(record.size or 0 for record in records)
        print(f"  {len(records)} packages, {size / MB:.0f} MB", flush=True)
        if size > PROGRAMS_BYTES:
            raise ValueError(f"they come to over {PROGRAMS_BYTES // MB} MB, which is the limit")
        await rattler.install(
            records, folder, cache / "packages", execute_link_scripts=False, alternative_target_prefix=mounted_at
        )

    asyncio.run(install())


def _fetch_services(folder: Path) -> None:
    print("Fetching PostgreSQL, Redis, bubblewrap, passt and ssh (only this once)", flush=True)
    install_from_conda(SERVICES, folder)


def _fetch_programs(programs: tuple[str, ...], folder: Path) -> None:
    print(f"Fetching {', '.join(programs)} (only this once)", flush=True)
    install_from_conda(programs, folder, PROGRAMS_PREFIX)


def _fetch_python(version: str, folder: Path) -> None:
    import uv

    print(f"Fetching Python {version}, for DAGs to run on (only this once)", flush=True)
    install_from_conda((f"python {version}.*",), folder, PYTHON_PREFIX)
    install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--system-certs", "--link-mode=copy", "--require-hashes"]
    subprocess.run(
        [*install, "--no-cache", "--python", folder / "bin/python", "-r", _SANDBOX_LOCK], check=True, cwd=folder
    )
    packages = folder / f"lib/python{version}/site-packages"
    (packages / "dagyard.pth").write_text(f"{LIBRARY}\n")
    for script in (path for path in (folder / "bin").iterdir() if not path.is_symlink() and path.stat().st_size < 2000):
        if (own := os.fsencode(folder)) in (text := script.read_bytes()):  # uv names the Python by its path here.
            script.write_bytes(text.replace(own, PYTHON_PREFIX.encode()))
    _compile(folder, packages.parent)


def _copy_library(python: Path, folder: Path) -> None:
    for source, place in _library_files():
        (folder / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / place)
    (command := folder / COMMAND).write_text(
        f"#!{PYTHON_PREFIX}/bin/python -I\nfrom dagyard_runner.command import main\nmain()\n"
    )
    command.chmod(0o755)
    _compile(python, folder)


def _compile(python: Path, folder: Path) -> None:
    """A sandbox cannot write bytecode beside these files, and would compile them at every start."""
    subprocess.run([python / "bin/python", "-I", "-m", "compileall", "-qq", "-j0", folder], check=False)


def _install(python: str, *programs: str) -> None:
    config.cache_folder().mkdir(parents=True, exist_ok=True)
    with (config.cache_folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for folder, make in _steps(python, programs).items():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / _COMPLETE).touch()


if __name__ == "__main__":
    try:
        _install(*sys.argv[1:])
    except (Exception, KeyboardInterrupt) as error:
        print(f"{_FAILED}{error}", flush=True)
        os._exit(1)
    os._exit(0)  # Rattler's threads can crash an interpreter that shuts down in the usual way.
