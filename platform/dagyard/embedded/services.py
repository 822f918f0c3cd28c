"""The embedded PostgreSQL and Redis. Both listen only on sockets in a folder that is closed to other users."""

from __future__ import annotations

import fcntl
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dagyard import outside
from dagyard.config import DataFolder
from dagyard.embedded import toolchain
from dagyard.embedded.supervisor import Part, Supervisor
from dagyard.errors import StartError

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


def start(supervisor: Supervisor, data: DataFolder) -> Callable[[], bool]:
    """Starts those that the operator does not run. Returns a test of whether they are ready."""
    programs, parts = toolchain.ensure().programs, []
    tests: list[Callable[[], bool]] = []
    if not outside.database():
        if not data.postgres.exists():
            _create_cluster(data, programs)
        if (major := (data.postgres / "PG_VERSION").read_text().strip()) != toolchain.POSTGRES_MAJOR:
            raise StartError(
                f"{data.root} was made by PostgreSQL {major}, and this release has {toolchain.POSTGRES_MAJOR}. "
                "Make a backup with the release that last used it, and restore that into a new folder with this one."
            )
        settings = _POSTGRES_SETTINGS | {"unix_socket_directories": str(data.sockets)}
        postgres = [programs / "postgres", "-D", data.postgres, *(f"--{name}={to}" for name, to in settings.items())]
        parts.append(Part("PostgreSQL server", postgres, stop_signal=signal.SIGINT, not_as_root=True))
        ask = [programs / "pg_isready", "-q", "-h", data.sockets, "-p", "5432", "-U", "dagyard", "-d", "postgres"]
        tests.append(lambda: _says_it_is_ready(data) and subprocess.run(list(map(str, ask))).returncode == 0)
    if not outside.redis_url():
        data.redis_socket.unlink(missing_ok=True)
        redis = [programs / "redis-server", "--port", "0", "--unixsocket", data.redis_socket, "--save", ""]
        parts.append(Part("Redis server", redis, is_quiet=True))
        tests.append(data.redis_socket.exists)
    supervisor.start(*parts)
    return lambda: all(test() for test in tests)


def _says_it_is_ready(data: DataFolder) -> bool:
    """Asking it any sooner would put an alarming line in its log."""
    with suppress(FileNotFoundError):
        return (data.postgres / "postmaster.pid").read_text().split()[-1:] == ["ready"]
    return False


def _create_cluster(data: DataFolder, programs: Path) -> None:
    draft = data.postgres.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    initdb = [programs / "initdb", "-D", draft, "-U", "dagyard", "-A", "trust", "-E", "UTF8", "--locale=C"]
    initdb += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    Part("Creating the database", initdb, not_as_root=True, is_quiet=True).run()
    draft.rename(data.postgres)


@contextmanager
def borrowed(data: DataFolder) -> Iterator[bool]:
    """The folder's services, for the length of one command. Yields whether its database had to be started for it."""
    with claim(data) as ours, ExitStack() as stack:
        if is_needed := ours and not (outside.database() and outside.redis_url()):
            (supervisor := stack.enter_context(Supervisor())).await_ready(start(supervisor, data))
        yield is_needed and not outside.database()
