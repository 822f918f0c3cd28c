"""The embedded PostgreSQL and Redis. Both listen only on sockets in a folder that is closed to other users."""

from __future__ import annotations

import fcntl
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dagyard.config import DataFolder
from dagyard.embedded import toolchain
from dagyard.embedded.supervisor import Part, Supervisor

_POSTGRES_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "timezone": "UTC",
    "log_min_messages": "fatal",  # Lower levels quote statements, and with them tenants' data.
    "max_connections": "100",
    "shared_buffers": "128MB",
    "io_method": "sync",
    "max_logical_replication_workers": "0",
}


@contextmanager
def claim(data: DataFolder) -> Iterator[bool]:
    """Yields whether this process is now the one that runs the folder's services."""
    data.prepare()
    with (data.root / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            ours = True
        except BlockingIOError:
            ours = False
        yield ours


def start(supervisor: Supervisor, data: DataFolder, programs: Path) -> None:
    if not data.postgres.exists():
        _create_cluster(data, programs)
    settings = _POSTGRES_SETTINGS | {"unix_socket_directories": str(data.sockets)}
    postgres = [programs / "postgres", "-D", data.postgres, *(f"--{name}={value}" for name, value in settings.items())]
    redis = [programs / "redis-server", "--port", "0", "--unixsocket", data.redis_socket, "--save", ""]
    is_ready = [
        f"{programs}/pg_isready",
        "-q",
        "-h",
        str(data.sockets),
        "-p",
        "5432",
        "-U",
        "dagyard",
        "-d",
        "postgres",
    ]
    data.redis_socket.unlink(missing_ok=True)
    supervisor.start(
        Part("PostgreSQL", postgres, stop_signal=signal.SIGINT, not_as_root=True),
        Part("Redis", redis, options={"stdout": subprocess.DEVNULL}),
        ready=lambda: subprocess.run(is_ready).returncode == 0 and data.redis_socket.exists(),
    )


def _create_cluster(data: DataFolder, programs: Path) -> None:
    draft = data.postgres.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    initdb = [programs / "initdb", "-D", draft, "-U", "dagyard", "-A", "trust", "-E", "UTF8", "--locale=C"]
    initdb += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    Part("Creating the database", initdb, not_as_root=True, options={"stdout": subprocess.DEVNULL}).run()
    draft.rename(data.postgres)


@contextmanager
def borrowed(data: DataFolder) -> Iterator[bool]:
    """The folder's services, for the length of one command. Yields whether they had to be started for it."""
    with claim(data) as ours, ExitStack() as stack:
        if ours:
            start(stack.enter_context(Supervisor()), data, toolchain.ensure().programs)
        yield ours
