"""Starts one command behind the sandbox's walls: namespaces, an unprivileged user, few files and the egress rule."""

from __future__ import annotations

import json
import marshal
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from dagyard_core import sandbox_paths
from dagyard_sandbox import holder, network, seccomp
from dagyard_sandbox.errors import SandboxError
from dagyard_sandbox.ration import Ration

PYTHON_PREFIX = "/opt/python"
PACKAGES_PREFIX = "/opt/env"
PROGRAMS_PREFIX = "/opt/programs"
LIBRARY = "/dagyard/lib"
COMMAND = "airflow-command"  # In the library.
_LINKS = {"/usr/local/airflow": sandbox_paths.HOME, "/usr/local/bin/airflow": f"{LIBRARY}/{COMMAND}"}
# Who tenants are on the host when the server is root. Distributions and systemd leave this id unassigned.
HOST_TENANT = 65400

# The host's programs and libraries, but not /usr/local or /usr/src, where people keep their own things.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64")
_SHARED = (
    *(f"/usr/{name}" for name in (*_PROGRAMS, "libexec", "share", "include")),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release", "/etc/protocols", "/etc/services"),
    *("/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates"),
)
_ETC = {
    "passwd": "airflow:x:1000:1000::/home/airflow:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "airflow:x:1000:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost sandbox\n",
    "resolv.conf": f"nameserver {network.GATEWAY}\n",
}
_ENVIRONMENT = {
    "PATH": f"{PACKAGES_PREFIX}/bin:{PYTHON_PREFIX}/bin:{PROGRAMS_PREFIX}/bin"
    ":/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": "/home/airflow",
    "USER": "airflow",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
}

# --die-with-parent follows the thread that started the process, so that thread must last as long as we do.
_starter = ThreadPoolExecutor(1, thread_name_prefix="jail")


@dataclass(frozen=True)
class Toolchain:
    programs: Path  # The folder with bwrap and pasta.
    python: Path  # The sandbox's own Python, built to be mounted at PYTHON_PREFIX.
    library: Path  # Our `airflow` package and the fork server.
    packages: Path | None = None  # A project's virtual environment, over that Python.
    extra_programs: Path | None = None  # Those that a project chose.
    other_pythons: tuple[tuple[str, Path], ...] = ()  # For its tasks' virtual environments, by version.

    def mounts(self) -> list[Mount]:
        targets = (PYTHON_PREFIX, LIBRARY, PACKAGES_PREFIX, PROGRAMS_PREFIX)
        folders = (self.python, self.library, self.packages, self.extra_programs)
        others = [Mount(folder, f"{PYTHON_PREFIX}{version}") for version, folder in self.other_pythons]
        return [Mount(folder, target) for folder, target in zip(folders, targets, strict=True) if folder] + others


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


def is_taken(path: str) -> bool:
    """Whether a file there would clash with what every sandbox has."""
    ours = (*_SHARED, *(f"/{name}" for name in _PROGRAMS), *(f"/etc/{name}" for name in _ETC), "/proc", "/dev")
    ours += ("/dagyard", *_LINKS, PACKAGES_PREFIX, PROGRAMS_PREFIX)
    is_inside = path.startswith((PYTHON_PREFIX, *(f"{each}/" for each in ours)))
    return is_inside or any(
        f"{each}/".startswith(f"{path}/") for each in (*ours, *sandbox_paths.DISK, _ENVIRONMENT["HOME"])
    )


def tenant_folder(path: Path) -> Path:
    """Make a folder that code in a sandbox can write to."""
    # A link here would have one of the host's folders mounted in its place. Once a folder, no sandbox can replace it.
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
    path.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        raise SandboxError(f"{path.name} on the project's disk is a link")
    if os.geteuid() == 0:
        os.chown(path, HOST_TENANT, HOST_TENANT, follow_symlinks=False)
    path.chmod(0o755)  # In case a task closed it.
    return path


class Jail:
    """Runs `python -m module` with `control` as its standard input. With no `egress` it has no network."""

    def __init__(
        self,
        toolchain: Toolchain,
        module: Sequence[str],
        *,
        mounts: Sequence[Mount] = (),
        egress: network.Egress | None = None,
        ration: Ration | None = None,
        links: Mapping[str, str] | None = None,
    ) -> None:
        self._ration = ration
        self._processes: list[subprocess.Popen[bytes]] = []
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        mounts = [Mount(toolchain.programs.parent, sandbox_paths.PROGRAMS), *toolchain.mounts(), *mounts]
        try:
            with ExitStack() as passed:
                contents = {name: text.encode() for name, text in _ETC.items()} | {"seccomp": seccomp.program()}
                files = {name: passed.enter_context(_pipe_holding(each)).fileno() for name, each in contents.items()}
                self._start(
                    [sys.executable, "-I", "-S", holder.__file__],
                    stdin=passed.enter_context(theirs).fileno(),
                    stdout=self._output,
                    pass_fds=list(files.values()),
                )
            if not self.control.recv(1):
                raise SandboxError(self.last_words())
            _map_users(self._processes[0].pid)
            rules = self._connect(toolchain, egress) if egress else []
            command = [
                f"{holder.STAGE}/0/{toolchain.programs.name}/bwrap",
                *_walls(mounts, files, links or {}, ration),
                *(f"{PACKAGES_PREFIX if toolchain.packages else PYTHON_PREFIX}/bin/python", "-I", "-m", *module),
            ]
            plan: dict[str, Any] = {
                "rules": rules,
                "folders": [str(mount.source) for mount in mounts],
                "command": command,
            }
            plan |= {"leave_root": os.geteuid() == 0, "rlimits": ration.rlimits() if ration else {}}
            self.control.send(marshal.dumps(plan))
        except (OSError, SandboxError) as error:
            self.close()
            raise SandboxError(str(error)) from error

    @property
    def alive(self) -> bool:
        return all(process.poll() is None for process in self._processes)

    def hand(self, data: Any, *descriptors: int) -> None:
        """Not on bubblewrap's command line, which every user of the host can read."""
        with open(os.memfd_create("handed"), "w") as file, suppress(ConnectionError):
            json.dump(data, file)
            file.flush()
            socket.send_fds(self.control, [b"h"], [file.fileno(), *descriptors])

    def wait(self, seconds: float) -> None:
        """For a command that ends by itself."""
        try:
            if self._processes[0].wait(seconds):
                raise SandboxError(self.last_words())
        except subprocess.TimeoutExpired:
            raise SandboxError(f"it did not end within {seconds:.0f} s") from None
        finally:
            self.close()

    def last_words(self) -> str:
        """The last line that the command printed."""
        descriptor = self._output.fileno()
        tail = os.pread(descriptor, 4096, max(0, os.fstat(descriptor).st_size - 4096))
        return tail.decode(errors="replace").strip().rpartition("\n")[2] or "it ended without a word"

    def close(self) -> None:
        """Kill everything inside."""
        for process in self._processes:
            process.kill()
            process.wait()
        self.control.close()
        self._output.close()

    def _start(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        options |= {"stderr": subprocess.STDOUT, "env": {}, "cwd": "/", "start_new_session": True}

        def start() -> subprocess.Popen[bytes]:
            return subprocess.Popen[bytes](command, **options)

        # A main thread lasts too, and a process that has no other can still fork.
        process = start() if threading.current_thread() is threading.main_thread() else _starter.submit(start).result()
        self._processes.append(process)
        if self._ration:
            self._ration.confine(process.pid)
        return process

    def _connect(self, toolchain: Toolchain, egress: network.Egress) -> list[network.Rule]:
        rules, ports = egress.resolve()
        command = network.pasta_command(toolchain.programs / "pasta", self._processes[0].pid, ports)
        network.await_pasta(self._start(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE))
        return rules


def _pipe_holding(content: bytes) -> IO[bytes]:
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        file.write(content)
    return open(reader, "rb")


def _map_users(pid: int) -> None:
    if os.geteuid() == 0:
        users = groups = f"0 0 1\n{holder.TENANT} {HOST_TENANT} 1\n"
    else:
        users, groups = f"0 {os.geteuid()} 1\n", f"0 {os.getegid()} 1\n"
        Path(f"/proc/{pid}/setgroups").write_text("deny")
    Path(f"/proc/{pid}/uid_map").write_text(users)
    Path(f"/proc/{pid}/gid_map").write_text(groups)


def _walls(
    mounts: Sequence[Mount], files: Mapping[str, int], links: Mapping[str, str], ration: Ration | None
) -> list[str]:
    arguments = [
        *("--unshare-all", "--share-net", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--new-session", "--die-with-parent"),
        *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--clearenv", "--chdir", "/"),
        *(("--size", str(ration.task_memory)) if ration else ()),
        *("--tmpfs", "/dev/shm", "--remount-ro", "/dev", "--seccomp", str(files["seccomp"])),
    ]
    # Before any mount, so that no link of a tenant's is followed while the host's files are still in reach.
    for path, target in {**_LINKS, **links}.items():
        arguments += ["--symlink", target, path]
    for path in (*_SHARED, *(f"/{name}" for name in _PROGRAMS)):
        arguments += ["--ro-bind-try", path, path]
    for name in _ETC:
        arguments += ["--file", str(files[name]), f"/etc/{name}"]
    for position, mount in enumerate(mounts):
        arguments += ["--bind" if mount.writable else "--ro-bind", f"{holder.STAGE}/{position}", mount.target]
    for name, value in _ENVIRONMENT.items():
        arguments += ["--setenv", name, value]
    return [*arguments, "--remount-ro", "/"]
