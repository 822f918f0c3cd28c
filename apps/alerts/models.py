from __future__ import annotations

import json
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.dags.models import Dag
from apps.projects import keys
from apps.projects.models import TenantModel
from apps.runs.models import DagRun
from dagyard.db import JSONTextField


class Channel(TenantModel):
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20)
    sealed = models.TextField(help_text="Its settings, encrypted since a URL or a key opens it to anyone.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_channel_of_a_name")]

    def reveal(self, wrapped_key: str) -> dict[str, Any]:
        return dict(json.loads(keys.unwrap(wrapped_key).decrypt(self.sealed)))


class Rule(TenantModel):
    class Event(models.TextChoices):
        RUN_FAILED = "run_failed", "A run fails"
        TASK_FAILED = "task_failed", "A task fails for good"
        RECOVERED = "recovered", "A run succeeds after a failure"
        SLA_MISSED = "sla_missed", "An SLA or a deadline is missed"
        RAN_LONG = "ran_long", "A run takes too long"
        NO_SUCCESS = "no_success", "No run has succeeded by a time of day"
        ASSET_STALE = "asset_stale", "An asset goes stale"
        FILE_BROKE = "file_broke", "A file stops importing"
        DEPLOYMENT_FAILED = "deployment_failed", "A deployment or a git sync fails"
        DISK_FULL = "disk_full", "The disk is nearly full"

    event = models.CharField(max_length=30, choices=Event)
    channels = models.ManyToManyField(Channel, related_name="rules")
    dag_id = models.CharField(max_length=250, blank=True, help_text="Empty for every DAG.")
    tag = models.TextField(blank=True)
    asset = models.TextField(blank=True, help_text="Its name or URI.")
    minutes = models.FloatField(null=True, help_text="How long is too long. For a run, empty means longer than usual.")
    time_of_day = models.TimeField(null=True)
    time_zone = models.TextField(default="UTC")
    weekdays_only = models.BooleanField(default=False)
    percent = models.PositiveSmallIntegerField(default=90)
    group_minutes = models.FloatField(default=30)
    muted_until = models.DateTimeField(null=True)
    check_at = models.DateTimeField(null=True, help_text="For events that only the passing of time brings.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [
            models.Index(fields=["project", "event"], name="rule_of_event"),
            models.Index(fields=["check_at"], name="rule_due", condition=Q(check_at__isnull=False)),
        ]

    @property
    def is_muted(self) -> bool:
        return bool(self.muted_until and self.muted_until > timezone.now())

    def covers(self, dag: Dag) -> bool:
        return self.dag_id in ("", dag.dag_id) and self.tag in ("", *dag.tags)


class Incident(TenantModel):
    """What a rule knows of one thing that has gone wrong, such as a DAG. Its repeats are grouped."""

    rule = models.ForeignKey(Rule, models.CASCADE, related_name="incidents", db_index=False)
    subject = models.TextField()
    dag_pk = models.BigIntegerField(null=True, help_text="Of the DAG whose next success closes it.")
    is_open = models.BooleanField(default=False)
    run_pk = models.BigIntegerField(null=True, help_text="It stays open while this run goes on.")
    task_id = models.CharField(max_length=250, blank=True, help_text="It stays open until this task succeeds.")
    paged_at = models.DateTimeField(null=True)
    known = JSONTextField(null=True, help_text="The files or the runs that it has told of.")
    quiet_until = models.DateTimeField(null=True)
    repeats = models.IntegerField(default=0)
    latest = models.TextField(blank=True, help_text="The last repeat, as an `Alert`.")
    due_at = models.DateTimeField(null=True, help_text="When its repeats are to be told.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rule", "subject"], name="one_incident_of_a_subject")]
        indexes = [
            models.Index(fields=["dag_pk"], name="incident_open", condition=Q(is_open=True)),
            models.Index(fields=["due_at"], name="incident_due", condition=Q(due_at__isnull=False)),
        ]


class Occurrence(TenantModel):
    """Written by the transaction in which it happened, and deleted by the one that turns it into messages."""

    kind = models.CharField(max_length=20)
    dag_pk = models.BigIntegerField(null=True)
    subject = models.BigIntegerField(null=True, help_text="The key of the run, the instance or the deployment.")
    try_number = models.IntegerField(null=True)
    detail = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="occurrence_in_order")]


class Deadline(TenantModel):
    """A time by which some of a run's tasks, or all of it, must have succeeded."""

    SUMMARY, SUMMARIZED = "summary", "summarized"  # Timers of a DAG's catch-up, before and after its summary.

    run = models.ForeignKey(DagRun, models.CASCADE, related_name="+", db_index=False)
    key = models.TextField(help_text="`sla:SECONDS`, `deadline:INDEX`, or a timer's.")
    due_at = models.DateTimeField(null=True, help_text="Empty once it has been looked at.")
    is_for_summary = models.BooleanField(default=False, help_text="It had passed before its run existed.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_deadline_of_a_key")]
        indexes = [models.Index(fields=["due_at"], name="deadline_due", condition=Q(due_at__isnull=False))]


class SlaMiss(TenantModel):
    run = models.ForeignKey(DagRun, models.CASCADE, related_name="+")
    task_id = models.CharField(max_length=250, blank=True, help_text="Empty for a deadline of the whole run.")
    deadline_index = models.IntegerField(null=True)
    due_at = models.DateTimeField()
    noticed_at = models.DateTimeField(auto_now_add=True)
    awaits_summary = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["project", "id"], name="miss_history"),
            models.Index(fields=["project"], name="miss_untold", condition=Q(awaits_summary=True)),
        ]


class Delivery(TenantModel):
    """A message in the outbox, and then its history."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        HELD = "held", "Held, for want of a mail server"
        SENT = "sent"
        FAILED = "failed"

    channel = models.ForeignKey(Channel, models.SET_NULL, null=True, related_name="+")
    kind = models.CharField(max_length=20)
    lane = models.TextField(help_text="Those that share one go to the same server.")
    recipient = models.TextField()
    title = models.TextField()
    sealed = models.TextField(help_text="A `Mail` or an `Alert`.")
    is_from_code = models.BooleanField(default=False)
    status = models.CharField(max_length=20, choices=Status, default=Status.WAITING)
    attempts = JSONTextField(default=list, help_text="The time and the result of each.")
    due_at = models.DateTimeField(null=True, help_text="Of its next attempt, or the end of the lease on this one.")
    is_leased = models.BooleanField(default=False)
    queued_at = models.DateTimeField(default=timezone.now)
    counted_at = models.DateTimeField(null=True, help_text="When the operator's mail server took it.")

    class Meta:
        indexes = [
            models.Index(fields=["project", "id"], name="delivery_history"),
            models.Index(fields=["due_at"], name="delivery_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["lane", "id"], name="delivery_in_order", condition=Q(due_at__isnull=False)),
            models.Index(fields=["project"], name="delivery_held", condition=Q(status="held")),
            models.Index(
                fields=["project", "counted_at"], name="delivery_counted", condition=Q(counted_at__isnull=False)
            ),
        ]
