"""Git's own HTTP backend and a real sshd, on loopback, and repositories to push to them."""

import base64
import os
import socket
import subprocess
import threading
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dagyard.embedded import toolchain
from support import from_conda, self_signed, until

TOKEN = "t0ken with spaces"
_AUTHOR = {
    f"GIT_{who}_{what}": "A Tester" if what == "NAME" else "tester@example.com"
    for who in ("AUTHOR", "COMMITTER")
    for what in ("NAME", "EMAIL")
}
_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **_AUTHOR}


def _run(*command, **options):
    return subprocess.run(
        command, check=True, capture_output=True, text=True, env=_ENVIRONMENT, **options
    ).stdout.strip()


class _Backend(BaseHTTPRequestHandler):
    """A repository whose name starts with `private` wants the token."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        given = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode().partition(":")[2]
        self.server.passwords.append(given)
        if path.startswith("/private") and given != TOKEN:
            self.wfile.write(b'HTTP/1.0 401 No\r\nContent-Length: 0\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        variables = {"GIT_PROJECT_ROOT": self.server.home, "GIT_HTTP_EXPORT_ALL": "1", "REQUEST_METHOD": self.command}
        variables |= {"PATH_INFO": path, "QUERY_STRING": query, "CONTENT_TYPE": self.headers["Content-Type"] or ""}
        variables |= {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
        reply = subprocess.run(
            ["git", "http-backend"], input=body, capture_output=True, env=_ENVIRONMENT | variables
        ).stdout
        status = reply[8:11] if reply.startswith(b"Status") else b"200"
        with suppress(OSError):
            size = len(reply.partition(b"\r\n\r\n")[2])
            self.wfile.write(b"HTTP/1.0 %s Said\r\nContent-Length: %d\r\n%s" % (status, size, reply))

    do_POST = do_GET  # noqa: N815


class GitServers(ExitStack):
    def __init__(self, home, ports):
        super().__init__()
        self.home, self.ports, self.passwords = home, ports, {"http": [], "https": []}
        self.programs = from_conda("sshd", "openssh", "openssl") / "bin"

    def __enter__(self):
        super().__enter__()
        tls, self.certificate = self_signed(self.home)
        for scheme in ("http", "https"):
            service = self.enter_context(ThreadingHTTPServer(("127.0.0.1", self.ports[f"git_{scheme}"]), _Backend))
            service.home, service.passwords, service.handle_error = (
                str(self.home),
                self.passwords[scheme],
                lambda *_: None,
            )
            if scheme == "https":
                service.socket = tls.wrap_socket(service.socket, server_side=True)
            threading.Thread(target=service.serve_forever, daemon=True).start()
            self.callback(service.shutdown)
        self._start_sshd()
        return self

    def _start_sshd(self):
        self.host_key, port = self.new_key("host_key"), self.ports["git_ssh"]
        (self.home / "passwd").write_text(f"git:x:1000:1000::{self.home}:/bin/sh\n")
        options = f"HostKey={self.home}/host_key AuthorizedKeysFile={self.home}/keys StrictModes=no PidFile=none"
        options += f" ListenAddress=127.0.0.1:{port} PerSourcePenalties=no"
        # As an ordinary user of a namespace, it needs no account on this machine.
        walls = [
            toolchain.ensure().programs / "bwrap",
            "--dev-bind",
            "/",
            "/",
            "--unshare-user",
            "--uid",
            "1000",
            "--gid",
            "1000",
        ]
        walls += ["--die-with-parent", "--ro-bind", self.home / "passwd", "/etc/passwd"]
        process = subprocess.Popen(
            [*walls, self.programs / "sshd", "-Dq", "-f", "/dev/null", *(f"-o{each}" for each in options.split())]
        )
        self.callback(process.wait)
        self.callback(process.kill)

        def listens():
            assert process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        until(listens, "sshd")

    def new_key(self, name):
        _run(self.programs / "ssh-keygen", "-t", "ed25519", "-N", "", "-f", self.home / name)
        return (self.home / f"{name}.pub").read_text()

    def authorize(self, public_key):
        with (self.home / "keys").open("a") as keys:
            keys.write(f"{public_key}\n")

    def repository(self, files=None, *, private=False):
        repository = Repository(self, f"{'private' if private else 'open'}-{uuid.uuid4().hex[:8]}")
        if files:
            repository.commit(files)
        return repository


class Repository:
    def __init__(self, servers, name):
        self.name, self.folder = name, servers.home / name
        self.http, self.https = (
            f"{scheme}://127.0.0.1:{servers.ports[f'git_{scheme}']}/{name}" for scheme in ("http", "https")
        )
        self.ssh = f"ssh://git@127.0.0.1:{servers.ports['git_ssh']}{self.folder}"
        _run("git", "init", "--initial-branch=main", self.folder)

    def git(self, *arguments):
        return _run("git", *arguments, cwd=self.folder)

    def commit(self, files, message="A change", *options):
        """A file of None is removed. Returns the commit's name."""
        for name, content in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if content is None else path.write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        if files:
            self.git("add", "--force", *files)
        self.git("commit", "--allow-empty", "--message", message, *options)
        return self.git("rev-parse", "HEAD")

    def submodule(self, path, url, other):
        self.git("update-index", "--add", "--cacheinfo", f"160000,{other.git('rev-parse', 'HEAD')},{path}")
        for name, value in (("path", path), ("url", url)):
            self.git("config", "--file", ".gitmodules", f"submodule.{path}.{name}", value)
        self.git("add", ".gitmodules")
        return self.commit({})
