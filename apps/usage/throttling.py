from __future__ import annotations

import time
from contextlib import suppress

import redis

from apps.accounts.models import Organization
from dagyard.errors import ThrottledError
from dagyard.health import redis_client


def count_request(organization: Organization) -> None:
    minute, second = divmod(int(time.time()), 60)
    key, most = f"dagyard:requests:{organization.pk}:{minute}", organization.quota("requests_a_minute")
    with suppress(redis.RedisError):  # The API works while Redis is down.
        if (count := redis_client.incr(key)) == 1:
            redis_client.expire(key, 120)
        if count > most:
            raise ThrottledError(f"The organization has made its {most:,} requests for this minute.", 60 - second)
