"""Whether a run that is triggered now would execute."""

import time
from datetime import UTC, datetime
from typing import Any

import redis
from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpRequest, JsonResponse
from redis.backoff import NoBackoff
from redis.retry import Retry

from dagyard import db
from dagyard.celery import TICK_SECONDS

_KEY = "dagyard:worker-alive"
redis_client = redis.Redis(
    unix_socket_path=str(settings.DATA.redis_socket), socket_timeout=2, retry=Retry(NoBackoff(), 1)
)


def report_worker_alive() -> None:
    """Called on each tick, so it vouches for beat, the broker and a worker at once."""
    redis_client.set(_KEY, int(time.time()), ex=4 * TICK_SECONDS)


def last_tick() -> datetime | None:
    """None if it was too long ago."""
    seconds: Any = redis_client.get(_KEY)
    return datetime.fromtimestamp(int(seconds), UTC) if seconds else None


def healthz(request: HttpRequest) -> JsonResponse:
    try:
        db.query("SELECT 1")
        problem = None if last_tick() else "No worker has had a tick from beat lately."
    except DatabaseError:
        problem = "PostgreSQL does not answer."
    except redis.RedisError:
        problem = "Redis does not answer."
    return JsonResponse({"status": problem or "ok"}, status=503 if problem else 200)
