"""The Celery app. Its messages say only that there may be work; what the work is, PostgreSQL knows."""

import logging
import re
import ssl
import time

import redis
from celery import Celery
from kombu.common import Broadcast
from kombu.exceptions import OperationalError

from dagyard import outside
from dagyard.config import DataFolder

log = logging.getLogger(__name__)

TICK_SECONDS = 4
_BROKER = outside.redis_url() or f"unix://{DataFolder.current().redis_socket}"
_BROKER = re.sub("^unix:", "redis+socket:", _BROKER)
_WAKES = Broadcast("wakes")
_silent_until = 0.0

app = Celery("dagyard", broker=_BROKER, fixups=[])
app.conf.update(
    beat_schedule={"beat": {"task": "beat", "schedule": TICK_SECONDS}},
    broker_connection_max_retries=None,
    broker_channel_error_retry=True,
    broker_connection_retry_on_startup=True,
    broker_transport_options={
        "ack_emulation": False,
        "fanout_patterns": False,
        "max_retries": 0,
        "socket_connect_timeout": 2,
        "socket_timeout": 2,
    },
    broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True} if "rediss:" in _BROKER else None,
    # Every worker hears every message, since only some may serve a task's queue. Redis keeps none.
    task_default_queue="wakes",
    task_queues=[_WAKES],
    task_ignore_result=True,
    task_publish_retry=False,
    worker_cancel_long_running_tasks_on_connection_loss=True,  # Ours have none, and Celery warns if it is unset.
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
)


def wake_all(what: str) -> None:
    """After a failure none is tried for a moment, so that a silent Redis slows down few requests."""
    global _silent_until
    try:
        if time.monotonic() > _silent_until:
            app.send_task(what, declare=[_WAKES.exchange])
    except (OperationalError, redis.RedisError) as error:
        _silent_until = time.monotonic() + TICK_SECONDS / 2
        log.warning("Could not wake the workers, who will find the work within seconds: %s", error)
