"""Real outside systems, each on a port of loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from dagyard.embedded import toolchain
from dagyard.embedded.supervisor import Part
from support import from_conda, until


@pytest.fixture(scope="session", autouse=True)
def _needs_a_network(networked):
    pass


@contextmanager
def listening(port, command, **options):
    def answers():
        assert not part.wait(0), f"{command[0]} ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    part = Part(str(command[0]), command, is_quiet=True, **options)
    part.start()
    try:
        until(answers, f"{command[0]} to listen")
        yield
    finally:
        part.signal(part.stop_signal)
        part.finish_off()


@pytest.fixture(scope="session")
def postgres(ports, tmp_path_factory):
    """A Connection's fields. It has the databases `postgres` and `other`."""
    programs, data, port = toolchain.ensure().programs, tmp_path_factory.mktemp("postgres") / "data", ports["postgres"]
    Part(
        "initdb",
        [programs / "initdb", "-D", data, "-U", "etl", "-A", "trust", "-E", "UTF8"],
        not_as_root=True,
        is_quiet=True,
    ).run()

    def add_database():
        with (
            suppress(psycopg.OperationalError),
            psycopg.connect(host="127.0.0.1", port=port, user="etl", dbname="postgres", autocommit=True) as link,
        ):
            return link.execute("CREATE DATABASE other")

    with listening(
        port, [programs / "postgres", "-D", data, "-p", str(port), "-k", ""], not_as_root=True, stop_signal=2
    ):
        until(add_database)
        yield {"host": "127.0.0.1", "port": port, "login": "etl", "password": "not-checked", "schema": "postgres"}


@pytest.fixture(scope="session")
def mysql(ports, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mysql")
    (folder / "first.sql").write_text(
        "CREATE DATABASE shop;\nCREATE DATABASE other;\nCREATE USER etl IDENTIFIED BY 'p/a@ss';\nGRANT ALL ON *.* TO etl;\n"
    )
    server = [from_conda("mysql", "mysql-server 9.*") / "bin/mysqld", "--no-defaults", f"--datadir={folder}/data"]
    Part("mysqld", [*server, "--initialize-insecure"], not_as_root=True, is_quiet=True).run()
    server += [
        f"--port={ports['mysql']}",
        "--bind-address=127.0.0.1",
        "--socket=socket",
        "--mysqlx=OFF",
        f"--init-file={folder}/first.sql",
    ]
    with listening(ports["mysql"], server, not_as_root=True):
        yield {"host": "127.0.0.1", "port": ports["mysql"], "login": "etl", "password": "p/a@ss", "schema": "shop"}


@pytest.fixture(scope="session")
def s3(ports):
    with listening(ports["s3"], [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(ports["s3"])]):
        extra = {"endpoint_url": f"http://127.0.0.1:{ports['s3']}", "region_name": "us-east-1"}
        yield {"login": "testing", "password": "testing-secret", "extra": json.dumps(extra)}


@pytest.fixture(scope="session")
def web(ports):
    """The requests that it has had. It answers as Slack does under /slack, and /ready only from the second time."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            seen.append((self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
            is_early = self.path == "/ready" and [request[1] for request in seen].count("/ready") % 2
            body = (
                b"ok" if self.path.startswith("/slack/hook") else json.dumps({"ok": True, "path": self.path}).encode()
            )
            self.send_response(404 if is_early else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", ports["web"]), Handler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield seen
        service.shutdown()


@pytest.fixture(scope="session")
def docker(ports, tmp_path_factory):
    """The URL of Podman's Docker API. Its one image, `localhost/python`, is the sandbox's Python and this machine's Bash."""
    if not (shutil.which("podman") and shutil.which("runc")) or os.geteuid():
        pytest.skip("it needs podman, runc and root")
    folder = tmp_path_factory.mktemp("podman")
    needed = subprocess.run(
        ["ldd", "/bin/bash", toolchain.ensure().python / "bin/python"], capture_output=True, text=True
    ).stdout
    libraries = {word for word in needed.split() if word.startswith(("/lib", "/usr/lib"))}
    with tarfile.open(folder / "image.tar", "w") as image:
        image.add(
            toolchain.ensure().python,
            "opt/python",
            filter=lambda each: None if "site-packages" in each.name or "__pycache__" in each.name else each,
        )
        for path in {
            "/bin/bash",
            *libraries,
            *(os.path.join(os.path.dirname(each), "librt.so.1") for each in libraries if "libc.so" in each),
        }:
            image.add(os.path.realpath(path), path)
        image.add(folder, "tmp", recursive=False)
    (folder / "containers.conf").write_text(
        '[containers]\nnetns = "none"\ndefault_ulimits = []\n[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
    )
    podman = [
        "env",
        f"CONTAINERS_CONF={folder}/containers.conf",
        "podman",
        "--runtime=runc",
        "--storage-driver=vfs",
        f"--root={folder}/root",
    ]
    podman += [f"--runroot={folder.parent}/r", f"--tmpdir={folder}/tmp"]
    subprocess.run(
        [*podman, "import", "-q", "-c", "ENV PATH=/opt/python/bin:/bin", folder / "image.tar", "localhost/python"],
        check=True,
    )
    with listening(ports["docker"], [*podman, "system", "service", "--time=0", f"tcp://127.0.0.1:{ports['docker']}"]):
        yield f"tcp://127.0.0.1:{ports['docker']}"
