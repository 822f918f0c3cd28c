"""The worker's Celery app. Each message only wakes one of the engine's threads."""

from __future__ import annotations

import os
import warnings
from typing import Any

import django
from celery import signals
from celery.exceptions import SecurityWarning

from dagyard.celery import app

# Celery's warning about root is about pickled messages. Ours are JSON, and carry nothing.
warnings.filterwarnings("ignore", category=SecurityWarning)
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dagyard.settings")
django.setup()

from apps.worker.engine import Engine  # noqa: E402
from dagyard import health  # noqa: E402

engine = Engine()


@app.task(name="dispatch")
def dispatch() -> None:
    engine.dispatcher.loop.wake()


@app.task(name="check_leases")
def check_leases() -> None:
    engine.keeper.wake()


@app.task(name="tick")
def tick() -> None:
    engine.clock.wake()


@app.task(name="alert")
def alert() -> None:
    engine.alerter.wake()


@app.task(name="beat")
def beat() -> None:
    """Makes up for any message that was lost."""
    engine.clock.wake()
    engine.dispatcher.loop.wake()
    engine.alerter.wake()
    engine.sandboxes.tidy()
    health.report_worker_alive()


@signals.setup_logging.connect
def keep_django_logging(**_: Any) -> None:
    """Celery leaves logging alone when this signal has a receiver."""


@signals.worker_ready.connect
def start(**_: Any) -> None:
    engine.start()
    beat()


@signals.worker_shutdown.connect
def stop(**_: Any) -> None:
    engine.stop()
