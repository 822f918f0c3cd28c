"""Claims jobs under a lease and runs each in a thread."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django_scopes import scope

from apps.jobs.models import Job
from apps.jobs.services import job_lease, local_wakes
from apps.projects.models import Project
from apps.runs import retention
from apps.worker import (
    callbacks,
    errands,
    meter,
    moving,
    parsing,
    partitioning,
    planning,
    removal,
    syncing,
    trials,
    triggers,
)
from apps.worker.crowding import at_least
from apps.worker.loop import OUTAGES
from apps.worker.sandboxes import Sandboxes
from dagyard import db
from dagyard_sandbox.errors import ProcessLostError, SandboxError

log = logging.getLogger(__name__)

AT_ONCE = 64
AT_ONCE_IN_AN_ORGANIZATION = 8
AT_ONCE_IN_A_PROJECT = 4
_RETRY_SECONDS = 10
_HALTED_SECONDS = 600
_HANDLERS: dict[str, Callable[[Sandboxes, Project, int], None]] = {
    Job.Kind.BUILD: parsing.build,
    Job.Kind.SYNC: syncing.sync,
    Job.Kind.REMOVE: removal.remove,
    Job.Kind.MOVE: moving.bring_history,
    Job.Kind.REPARSE: parsing.reparse,
    Job.Kind.CARRY: parsing.carry_forward,
    Job.Kind.PLAN: planning.plan,
    Job.Kind.PARTITION: partitioning.assign,
    Job.Kind.ERRAND: errands.run,
    Job.Kind.TRIAL: trials.run,
    Job.Kind.PRUNE: lambda _, project, __: retention.prune(project),
    Job.Kind.MEASURE: lambda _, project, __: meter.measure(project),
    Job.Kind.CALLBACK: callbacks.call,
    Job.Kind.TRIGGERS: triggers.watch,
}


class JobRunner:
    def __init__(self, sandboxes: Sandboxes) -> None:
        self._sandboxes = sandboxes
        self._running: dict[UUID, Any] = {}
        self.is_draining = False

    def working(self) -> list[Any]:
        """Triggers mostly wait, and for days, so they do not count."""
        return [job for job in list(self._running.values()) if job.kind != Job.Kind.TRIGGERS]

    def start_due(self, *, expire: bool) -> None:
        if expire:
            db.query(_EXPIRE, ours=list(self._running))
        while not self.is_draining:
            working = self.working()
            projects = at_least(AT_ONCE_IN_A_PROJECT, (job.project_id for job in working))
            organizations = at_least(AT_ONCE_IN_AN_ORGANIZATION, (job.organization_id for job in working))
            busy = {"projects": projects, "organizations": organizations}
            if len(working) >= AT_ONCE or not (claimed := db.query(_CLAIM, seconds=settings.LEASE_SECONDS, **busy)):
                return
            self._running[claimed[0].lease] = claimed[0]
            threading.Thread(target=self._run, args=claimed, name=f"job {claimed[0].id}", daemon=True).start()

    def renew(self, seconds: int | None = None) -> None:
        if leases := list(self._running):
            db.query(_RENEW, leases=leases, seconds=settings.LEASE_SECONDS if seconds is None else seconds)

    def release(self) -> None:
        """Let another worker have them at once."""
        self.renew(0)
        self._running.clear()

    def _run(self, job: Any) -> None:
        job_lease.set(job.lease)
        try:
            try:
                retry = None
                project = Project.objects.select_related("organization").filter(pk=job.project_id).first()
                if project and project.is_halted and job.kind != Job.Kind.REMOVE:
                    retry = _HALTED_SECONDS
                elif project:
                    with scope(project=project):
                        _HANDLERS[job.kind](self._sandboxes, project, job.subject)
            except Exception as error:
                if job.lease not in self._running:
                    return
                is_passing = isinstance(error, (*OUTAGES, SandboxError, ProcessLostError))
                words = "A %s job failed, and will be tried again: %s"
                log.warning(
                    words, job.kind, db.first_line(error), exc_info=not is_passing, extra={"project": job.project_id}
                )
                connection.close()
                retry = _RETRY_SECONDS
            with transaction.atomic():
                db.query(_FINISH, pk=job.id, lease=job.lease, retry=retry)
                db.query("DELETE FROM jobs_job WHERE id = %(pk)s AND due_at IS NULL AND lease IS NULL", pk=job.id)
        except db.PASSING_ERRORS:
            log.warning("The end of a %s job was not recorded, so it will be done again.", job.kind)
        finally:
            self._running.pop(job.lease, None)
            connection.close()
            local_wakes["tick"]()


_EXPIRE = """
UPDATE jobs_job SET lease = NULL, lease_expires_at = NULL, due_at = now()
WHERE id = ANY(ARRAY(
    SELECT id FROM jobs_job WHERE lease IS NOT NULL AND lease_expires_at <= now()
        AND lease <> ALL(%(ours)s::uuid[]) FOR UPDATE SKIP LOCKED
))
"""

_CLAIM = """
UPDATE jobs_job
SET lease = gen_random_uuid(), lease_expires_at = now() + make_interval(secs => %(seconds)s), due_at = NULL
WHERE id = (
    SELECT job.id FROM jobs_job job JOIN projects_project project ON project.id = job.project_id
    WHERE lease IS NULL AND due_at <= now()
        AND project_id <> ALL(%(projects)s::bigint[]) AND organization_id <> ALL(%(organizations)s::bigint[])
    ORDER BY due_at LIMIT 1 FOR UPDATE OF job SKIP LOCKED
)
RETURNING id, project_id, kind, subject, lease, (SELECT organization_id FROM projects_project WHERE id = project_id)
"""

_RENEW = """
UPDATE jobs_job SET lease_expires_at = now() + make_interval(secs => %(seconds)s)
WHERE id = ANY(ARRAY(SELECT id FROM jobs_job WHERE lease = ANY(%(leases)s::uuid[]) FOR UPDATE SKIP LOCKED))
"""

_FINISH = """
UPDATE jobs_job SET lease = NULL, lease_expires_at = NULL,
    due_at = least(due_at, now() + make_interval(secs => %(retry)s::float8))
WHERE id = %(pk)s AND lease = %(lease)s
"""
