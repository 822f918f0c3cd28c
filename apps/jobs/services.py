"""Asking the workers for something."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal
from uuid import UUID

from django.db import transaction

from apps.jobs.models import Job
from dagyard import db
from dagyard.celery import wake_all

Wake = Literal["dispatch", "tick", "check_leases", "alert"]

# A worker puts its own threads here, and so wakes itself with no trip through the broker.
local_wakes: dict[Wake, Callable[[], None]] = {}
job_lease: ContextVar[UUID] = ContextVar("job_lease")


def wake(what: Wake) -> None:
    """After the commit: look for ready tasks, for what is due, for running tasks to stop, or for alerts to send."""
    transaction.on_commit(local_wakes.get(what) or (lambda: wake_all(what)), robust=True)


def job_request(*, project_id: int, kind: Job.Kind, subject: int, after_seconds: float = 0) -> None:
    """Asking twice gives one job. Asking while it runs makes it run again."""
    db.query(
        """INSERT INTO jobs_job AS job (project_id, kind, subject, due_at)
        VALUES (%(project)s, %(kind)s, %(subject)s, now() + make_interval(secs => %(seconds)s))
        ON CONFLICT (project_id, kind, subject) DO UPDATE SET due_at = least(job.due_at, excluded.due_at)""",
        project=project_id,
        kind=kind.value,
        subject=subject,
        seconds=float(after_seconds),
    )
    wake("tick")


def job_is_ours() -> bool:
    """For a long one to ask. Another worker takes it over while this one is frozen or cut off."""
    return Job.objects.filter(lease=job_lease.get()).exists()
