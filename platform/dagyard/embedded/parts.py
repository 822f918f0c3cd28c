"""The web server, the scheduler and the worker, as parts for a supervisor that has loaded Django."""

from __future__ import annotations

import signal
import socket
from collections.abc import Callable
from contextlib import chdir
from typing import Any

from dagyard import config
from dagyard.embedded.supervisor import Part
from dagyard_core.admission import Queues
from dagyard_core.wire import GRACE_SECONDS


def web(listener: socket.socket, stop_seconds: int) -> Part:
    with chdir("/"):  # As it is imported, it notes the working folder, and refuses some names.
        from gunicorn.app.base import BaseApplication
        from gunicorn.glogging import Logger

    from dagyard.wsgi import application

    class Log(Logger):  # type: ignore[misc]
        def setup(self, cfg: Any) -> None:
            """Django's settings say where it goes."""
            self.error_log.propagate = True

    options = {
        "bind": f"fd://{listener.fileno()}",
        "workers": config.number("DAGYARD_WEB_WORKERS"),
        "threads": 8,
        "graceful_timeout": stop_seconds,
        "control_socket_disable": True,
        "logger_class": Log,
        "proc_name": "dagyard web",
        "worker_tmp_dir": "/dev/shm",  # A full disk must not stop it.
    }

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            for name, value in options.items():
                self.cfg.set(name, value)

        def load(self) -> Callable[..., Any]:
            return application

    return Part("web", lambda: Server().run(), stop_seconds=stop_seconds + 5)


def scheduler() -> Part:
    from celery.beat import Scheduler, Service

    from dagyard.celery import app, wake_all

    class Ticks(Scheduler):
        producer: Any = None  # It would wait for Redis with ever longer pauses.

        def apply_entry(self, entry: Any, producer: Any = None) -> None:
            wake_all(entry.task)

    return Part("scheduler", lambda: Service(app, scheduler_cls=Ticks).start(), has_pulse=True)


def worker(queues: Queues) -> Part:
    from apps.worker.tasks import work

    seconds = config.number("DAGYARD_STOP_SECONDS") + 3 * GRACE_SECONDS
    return Part(
        "worker", lambda: work(queues), stop_seconds=seconds, hurry_signal=signal.SIGUSR2, has_pulse=True, is_quiet=True
    )


def sweeper() -> Part:
    from apps.worker.sweeping import keep_sweeping_trees

    return Part("sweeper", keep_sweeping_trees)
