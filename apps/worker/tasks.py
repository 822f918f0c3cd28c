"""The worker's Celery app. Each message only wakes one of the engine's threads."""

from __future__ import annotations

import signal
import warnings
from collections.abc import Callable
from typing import Any

from celery import signals
from celery.apps.worker import Worker
from celery.exceptions import SecurityWarning
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from apps.worker.engine import Engine
from dagyard.celery import app
from dagyard_core.admission import Queues


class _Worker(Worker):
    def set_process_status(self, info: str) -> None:
        """The process keeps the name that its supervisor gave it."""


class _Consumer(Consumer):
    def ensure_connected(self, conn: Any) -> Any:
        """Celery's own pauses grow to half a minute."""
        return conn.ensure_connection(interval_start=0.5, interval_step=0.5, interval_max=2, callback=maybe_shutdown)


def work(queues: Queues) -> None:
    """Until SIGTERM. After that, SIGUSR2 ends the wait for running tasks."""
    engine = Engine(queues)
    wakes: dict[str, Callable[[], None]] = {
        "dispatch": engine.dispatcher.loop.wake,
        "check_leases": engine.keeper.wake,
        "tick": engine.clock.loop.wake,
        "alert": engine.alerter.wake,
        "beat": engine.hear_beat,
    }
    for name, wake in wakes.items():
        app.task(name=name)(_as_function(wake))

    # Celery's warning about root is about pickled messages. Ours are JSON, and carry nothing.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # With a receiver, Celery leaves logging alone.
    signals.worker_shutting_down.connect(lambda **_: engine.drain(), weak=False)
    signals.worker_ready.connect(lambda **_: engine.hear_beat(), weak=False)
    quiet: dict[str, Any] = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat", "quiet"), True)
    worker = _Worker(app=app, pool_cls="solo", consumer_cls=_Consumer, redirect_stdouts=False, **quiet)
    signal.signal(signal.SIGUSR2, lambda *_: setattr(engine, "is_in_a_hurry", True))
    engine.start()  # It needs no broker, so it does not wait for one.
    try:
        worker.start()
    finally:
        engine.stop()


def _as_function(wake: Callable[[], None]) -> Callable[[], None]:
    def task() -> None:
        wake()

    return task
