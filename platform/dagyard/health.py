"""What workers say of themselves in Redis, and whether a run that is triggered now would execute."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from typing import Any

import msgspec
import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from dagyard.celery import TICK_SECONDS
from dagyard_core.admission import Queues

_BEAT, _WORKERS = "dagyard:beat", "dagyard:workers"
_LASTS = 3 * TICK_SECONDS

redis_client: Any = redis.Redis.from_url(settings.REDIS_URL, socket_timeout=2, retry=Retry(NoBackoff(), 1))


class Worker(msgspec.Struct):
    name: str
    queues: Queues
    slots: int
    running: int
    sandboxes: int
    is_stopping: bool
    no_network: str
    tallies: dict[str, float]


def report_beat() -> None:
    """By a worker that has heard it, so it vouches for the broker too."""
    redis_client.set(_BEAT, int(time.time()), ex=_LASTS)


def last_tick() -> datetime | None:
    """None if it was too long ago."""
    return datetime.fromtimestamp(int(seconds), UTC) if (seconds := redis_client.get(_BEAT)) else None


def report_worker(worker: Worker) -> int:
    """Returns how many there may be."""
    key = f"{_WORKERS}:{worker.name}"
    commands = redis_client.pipeline().set(key, msgspec.json.encode(worker), ex=_LASTS).sadd(_WORKERS, key)
    return int(commands.scard(_WORKERS).execute()[-1])


def workers() -> list[Worker]:
    keys = sorted(redis_client.smembers(_WORKERS))
    reports = redis_client.mget(keys) if keys else []
    if silent := [key for key, report in zip(keys, reports, strict=True) if not report]:
        redis_client.srem(_WORKERS, *silent)
    return [msgspec.json.decode(report, type=Worker) for report in reports if report]


def workers_if_known() -> list[Worker]:
    try:
        return workers()
    except redis.RedisError:
        return []


def trouble() -> str | None:
    """In words for anyone."""
    try:
        if all(worker.is_stopping for worker in workers()):
            return "No worker is running, so no task can start. Nothing is lost: they start when one is back."
        return None if last_tick() else "The scheduler is not running. Workers stand in for it, so runs go on."
    except redis.RedisError:
        return "Redis does not answer, so runs may start a few seconds late."
