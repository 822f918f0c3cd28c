"""`dagyard up`."""

from __future__ import annotations

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from dagyard import config
from dagyard.embedded import services, toolchain
from dagyard.embedded.probe import probe_sandbox
from dagyard.embedded.supervisor import Part, Supervisor
from dagyard.errors import StartError
from dagyard_sandbox import cgroups

_PYTHON = (sys.executable, "-P", "-m")  # -P keeps the working folder off the path.
_CELERY = (*_PYTHON, "celery", "--quiet", "--app")


def run(data: config.DataFolder, port: int, folder: Path | None) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell starts background jobs with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    os.environ |= {"DAGYARD_DATA": str(data.root), "DAGYARD_CACHE": str(config.cache_folder())}
    os.environ["DJANGO_SETTINGS_MODULE"] = "dagyard.settings"
    try:
        with services.claim(data) as ours:
            if not ours:
                raise StartError(
                    f"Dagyard is already using {data.root}. Stop it, or choose another folder with --data."
                )
            with _listen(port) as listener, cgroups.prepared() as homes, Supervisor() as supervisor:
                os.environ["DAGYARD_CGROUPS"] = json.dumps(homes)
                data.remember_url(f"http://127.0.0.1:{port}")
                _serve(supervisor, data, listener, folder)
    except KeyboardInterrupt:
        print("Dagyard has stopped.")


def _serve(supervisor: Supervisor, data: config.DataFolder, listener: socket.socket, folder: Path | None) -> None:
    config.check()
    tools = toolchain.ensure()
    os.environ["DAGYARD_NO_NETWORK"] = probe_sandbox(tools, config.egress())
    services.start(supervisor, data, tools.programs)
    with tempfile.TemporaryFile("w+") as output:
        prepare = [*_PYTHON, "dagyard.embedded.prepare", *([folder] if folder else [])]
        Part("Preparing the database", prepare, options={"stdout": output}).run()
        output.seek(0)
        greeting = output.read()

    web = [*_PYTHON, "gunicorn", "dagyard.wsgi", f"--bind=fd://{listener.fileno()}", "--preload", "--threads=8"]
    web += [f"--workers={config.number('DAGYARD_WEB_WORKERS')}", "--graceful-timeout=2", "--no-control-socket"]
    worker = [*_CELERY, "apps.worker.tasks", "worker", "--pool=solo", "--loglevel=warning"]
    worker += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    supervisor.start(
        Part("The web server", [*web, "--log-level=warning"], options={"pass_fds": [listener.fileno()]}),
        Part("The scheduler", [*_CELERY, "dagyard.celery", "beat", "--loglevel=warning"]),
        Part("The worker", worker, options={"stdout": subprocess.DEVNULL}),
        ready=lambda: _healthy(listener.getsockname()[1]),
    )
    print(greeting, flush=True)
    if folder:
        supervisor.start(
            Part("The folder's watcher", [*_PYTHON, "dagyard.embedded.watcher", folder]), ready=lambda: True
        )
    supervisor.watch()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise StartError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None


def _healthy(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
