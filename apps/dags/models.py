from __future__ import annotations

import functools

import msgspec
from django.db import models

from apps.deployments.models import Deployment
from apps.projects.models import TenantModel
from dagyard.db import JSONTextField
from dagyard_core.spec import DagSpec
from dagyard_core.timetables import Interval, Slot


class Dag(TenantModel):
    dag_id = models.CharField(max_length=250)
    version = models.ForeignKey("DagVersion", models.RESTRICT, null=True, related_name="+", db_index=False)
    is_paused = models.BooleanField()
    is_active = models.BooleanField(default=True, help_text="False once no deployed file defines it.")
    has_import_error = models.BooleanField(default=False, help_text="Its file fails, so it runs its last good version.")

    # Copied from the version, for lists and for claims.
    file = models.TextField()
    display_name = models.TextField()
    description = models.TextField(null=True)
    schedule_summary = models.TextField()
    schedule_words = models.TextField(db_default="")
    outlets = JSONTextField(null=True)
    tags = JSONTextField(default=list)
    owners = JSONTextField(default=list)
    max_active_runs = models.IntegerField()
    max_active_tasks = models.IntegerField()
    has_watchers = models.BooleanField(db_default=False)
    parsed_at = models.DateTimeField()

    last_interval_start = models.DateTimeField(null=True)
    last_interval_end = models.DateTimeField(null=True)
    is_planned = models.BooleanField(default=False, help_text="Whether the next run has been worked out.")
    next_run_after = models.DateTimeField(null=True)
    next_interval_start = models.DateTimeField(null=True)
    next_interval_end = models.DateTimeField(null=True)
    schedule_error = models.TextField(blank=True)
    check_at = models.DateTimeField(null=True, help_text="When the scheduler must next look at it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "dag_id"], name="one_dag_of_an_id")]
        indexes = [models.Index(fields=["check_at"], name="dag_due", condition=models.Q(check_at__isnull=False))]

    def __str__(self) -> str:
        return self.dag_id

    @property
    def last_interval(self) -> Interval | None:
        start, end = self.last_interval_start, self.last_interval_end
        return Interval(start, end) if start and end else None

    @property
    def upcoming(self) -> Slot | None:
        after, start, end = self.next_run_after, self.next_interval_start, self.next_interval_end
        return Slot(after, Interval(start, end)) if after and start and end else None

    @upcoming.setter
    def upcoming(self, slot: Slot | None) -> None:
        self.next_run_after = slot.run_after if slot else None
        self.next_interval_start, self.next_interval_end = slot.interval if slot else (None, None)


class DagVersion(TenantModel):
    """One parse result of a DAG in one deployment. It never changes."""

    dag = models.ForeignKey(Dag, models.CASCADE, related_name="versions")
    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="+")
    file = models.TextField()
    spec_json = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    @functools.cached_property
    def spec(self) -> DagSpec:
        return msgspec.json.decode(self.spec_json, type=DagSpec)
