"""`dagyard up`, and the three roles that it is made of. Django is loaded once its settings can be known."""

from __future__ import annotations

import gc
import http.client
import importlib
import json
import os
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django

from dagyard import config, heap, outside
from dagyard.embedded import parts, services, toolchain
from dagyard.embedded.probe import probe_sandbox
from dagyard.embedded.supervisor import Part, Supervisor
from dagyard.errors import StartError
from dagyard_core.admission import Queues
from dagyard_sandbox import cgroups


@contextmanager
def _until_stopped(data: config.DataFolder) -> Iterator[ExitStack]:
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell starts background jobs with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    os.environ |= {"DAGYARD_DATA": str(data.root), "DAGYARD_SHARED": str(data.shared)}
    os.environ |= {"DAGYARD_CACHE": str(config.cache_folder()), "DJANGO_SETTINGS_MODULE": "dagyard.settings"}
    os.environ["SPT_NOENV"] = "1"  # Or naming a process would overwrite its environment.
    config.check()
    try:
        with ExitStack() as stack:
            yield stack
    except KeyboardInterrupt:
        if config.log_format() == "text":
            print("Dagyard has stopped.")


def _prepare_sandboxes(stack: ExitStack) -> None:
    os.environ["DAGYARD_CGROUPS"] = json.dumps(stack.enter_context(cgroups.prepared()))
    os.environ["DAGYARD_NO_NETWORK"] = probe_sandbox(toolchain.ensure(), config.egress())


def _listen(stack: ExitStack, data: config.DataFolder, host: str, port: int) -> socket.socket:
    if host != "127.0.0.1" and not config.public_url():
        raise StartError("To listen beyond this machine, set DAGYARD_PUBLIC_URL to the https address of a proxy.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = stack.enter_context(socket.create_server((host, port), family=family, backlog=2048))
    except OSError as error:
        cause = os.strerror(abs(error.errno or 0)).lower()
        raise StartError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    data.remember_url(f"http://127.0.0.1:{port}")
    return listener


def _load_django() -> None:
    gc.disable()  # Until the forks: a collection leaves holes, and filling them copies the pages that they share.
    django.setup()
    for name in ("psycopg_pool", "celery.app.amqp", "celery.events", "kombu.transport.redis"):  # Or each fork would.
        importlib.import_module(name)


def _share_memory() -> None:
    heap.use_one_arena()
    heap.give_back()
    gc.freeze()
    gc.enable()


def up(data: config.DataFolder, port: int, folder: Path | None) -> None:
    with _until_stopped(data) as stack:
        if not stack.enter_context(services.claim(data)):
            raise StartError(f"Dagyard is already using {data.root}. Stop it, or choose another folder with --data.")
        listener = _listen(stack, data, "127.0.0.1", port)
        _prepare_sandboxes(stack)
        supervisor = stack.enter_context(Supervisor())
        are_ready = services.start(supervisor, data)
        _load_django()
        web, scheduler, worker = parts.web(listener, stop_seconds=2), parts.scheduler(), parts.worker(Queues())
        _share_memory()
        supervisor.await_ready(are_ready)
        how_to_sign_in = _migrate_and_welcome(with_examples=not folder)
        supervisor.start(web, scheduler)
        supervisor.start(worker)  # Last, so that pages are served while its tasks finish.
        supervisor.await_ready(lambda: _is_healthy(port))
        print(f"Dagyard is up at {config.public_url() or data.url}\n{how_to_sign_in}", flush=True)
        if folder:
            from dagyard.embedded import watcher

            supervisor.start(Part("watcher", lambda: watcher.main(folder)))
        supervisor.watch()


def _migrate_and_welcome(*, with_examples: bool) -> str:
    with tempfile.TemporaryFile("w+") as said:

        def prepare() -> None:
            from dagyard.embedded import schema, welcome

            schema.upgrade()
            print(welcome.welcome(with_examples=with_examples), end="", file=said, flush=True)

        Part("Preparing the database", prepare).run()
        said.seek(0)
        return said.read()


def _is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


@contextmanager
def _apart(data: config.DataFolder) -> Iterator[ExitStack]:
    with _until_stopped(data) as stack:
        if not (outside.database() and outside.redis_url()):
            raise StartError("A role that runs apart needs DAGYARD_DATABASE_URL and DAGYARD_REDIS_URL.")
        data.prepare()
        yield stack


def _keep_running(stack: ExitStack, *own: Part) -> None:
    from dagyard.embedded import schema

    _share_memory()
    Part("Preparing the database", schema.upgrade).run()
    (supervisor := stack.enter_context(Supervisor())).start(*own)
    supervisor.watch()


def web(data: config.DataFolder, host: str, port: int) -> None:
    with _apart(data) as stack:
        listener = _listen(stack, data, host, port)
        _load_django()
        _keep_running(stack, parts.web(listener, config.number("DAGYARD_STOP_SECONDS")), parts.sweeper())


def scheduler(data: config.DataFolder) -> None:
    with _apart(data) as stack:
        _load_django()
        _keep_running(stack, parts.scheduler())


def worker(data: config.DataFolder, queues: Queues) -> None:
    with _apart(data) as stack:
        _prepare_sandboxes(stack)
        _load_django()
        _keep_running(stack, parts.worker(queues))
