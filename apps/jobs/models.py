from __future__ import annotations

from django.db import models
from django.utils import timezone

from apps.projects.models import TenantModel
from dagyard.db import JSONTextField


class Job(TenantModel):
    """A sandbox's work other than tasks. It is written in the transaction that calls for it, and deleted when done."""

    class Kind(models.TextChoices):
        BUILD = "build", "Parse a new deployment"
        SYNC = "sync", "Fetch the project's branch"
        REMOVE = "remove", "Delete a project or a preview, once its time is up"
        MOVE = "move", "Bring runs over from another Airflow"
        REPARSE = "reparse", "Parse again the files that are due for it"
        CARRY = "carry", "Bring what tasks wrote in an older deployment's copy into the active one"
        PLAN = "plan", "Evaluate a DAG's timetable"
        PARTITION = "partition", "Map the partitions of waiting asset events to a DAG's runs"
        ERRAND = "errand", "Ask a DAG's code something that a request is waiting for"
        TRIAL = "trial", "Test one task, and record nothing of it"
        PRUNE = "prune", "Delete the history that is past the project's retention"
        MEASURE = "measure", "Count what the project stores, after a person changed its disk"
        CALLBACK = "callback", "Call a DAG's callback, or that of a task whose process died"
        TRIGGERS = "triggers", "Run the triggers of a deployment's deferred tasks, for as long as there are any"

    kind = models.CharField(max_length=20, choices=Kind)
    subject = models.BigIntegerField(help_text="The key of the row that it is about.")
    due_at = models.DateTimeField(null=True, help_text="Empty while it runs, unless it is wanted again.")
    lease = models.UUIDField(null=True)
    lease_expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "kind", "subject"], name="one_job_for_a_cause")]
        indexes = [
            models.Index(fields=["due_at"], name="job_due", condition=models.Q(lease=None)),
            models.Index(fields=["lease_expires_at"], name="job_leased", condition=models.Q(lease__isnull=False)),
        ]


class Errand(TenantModel):
    """A question for a project's code, whose answer a request is waiting for. Only a worker has sandboxes."""

    version = models.ForeignKey("dags.DagVersion", models.CASCADE, null=True, related_name="+", db_index=False)
    order = models.TextField()
    reply = models.TextField(null=True)
    failure = models.TextField(blank=True)


class Trial(TenantModel):
    """A test of one task. It lasts while its caller keeps reading it."""

    version = models.ForeignKey("dags.DagVersion", models.CASCADE, related_name="+", db_index=False)
    task_id = models.CharField(max_length=250)
    map_index = models.IntegerField()
    run = JSONTextField(help_text="As the sandbox gets it. Its id is 0 unless such a run exists.")
    params = JSONTextField()
    state = models.CharField(max_length=20, default="scheduled")
    output = models.TextField(blank=True)
    read_at = models.DateTimeField(default=timezone.now)
