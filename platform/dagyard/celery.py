"""The Celery app. Its messages say only that there may be work; what the work is, PostgreSQL knows."""

from celery import Celery

from dagyard.config import DataFolder

TICK_SECONDS = 2

app = Celery("dagyard", broker=f"redis+socket://{DataFolder.current().redis_socket}", fixups=[])
app.conf.update(
    beat_schedule={"beat": {"task": "beat", "schedule": TICK_SECONDS, "options": {"expires": 5 * TICK_SECONDS}}},
    beat_scheduler="celery.beat:Scheduler",
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_ignore_result=True,
    task_publish_retry=False,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=0,
)
