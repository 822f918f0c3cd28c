from __future__ import annotations

from typing import Any

from django.db import models
from django.db.models import Q

from apps.dags.models import Dag, DagVersion
from apps.deployments.models import Deployment
from apps.projects.models import TenantModel
from dagyard.db import JSONTextField
from dagyard_core.spec import DEFAULT_POOL_SLOTS
from dagyard_core.states import RunState

ACTIVE_RUN_STATES = (RunState.QUEUED.value, RunState.RUNNING.value)


class DagRun(TenantModel):
    dag = models.ForeignKey(Dag, models.CASCADE, related_name="runs", db_index=False)
    version = models.ForeignKey(DagVersion, models.RESTRICT, related_name="+", db_index=False)
    run_id = models.CharField(max_length=250)
    run_type = models.CharField(max_length=30)
    state = models.CharField(max_length=20, default=RunState.QUEUED.value)
    logical_date = models.DateTimeField(null=True)
    data_interval_start = models.DateTimeField(null=True)
    data_interval_end = models.DateTimeField(null=True)
    run_after = models.DateTimeField()
    partition_key = models.TextField(null=True)
    partition_date = models.DateTimeField(null=True)
    backfill = models.ForeignKey("Backfill", models.SET_NULL, null=True, related_name="+", db_index=False)
    conf = JSONTextField(default=dict)
    note = models.TextField(null=True)
    queued_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    timeout_at = models.DateTimeField(null=True, help_text="Set while a run with a dagrun_timeout is running.")
    revision = models.BigIntegerField(default=0, help_text="Goes up whenever one of its instances ends or is reset.")
    edits = models.IntegerField(default=0, help_text="Goes up whenever someone clears or marks one of its instances.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["dag", "run_id"], name="one_run_of_an_id"),
            models.UniqueConstraint(fields=["dag", "logical_date"], name="one_run_for_a_date"),
        ]
        indexes = [
            models.Index(fields=["dag", "id"], name="run_history"),
            models.Index(fields=["project", "id"], name="run_of_project"),
            models.Index(fields=["project", "state", "id"], name="run_not_well", condition=~Q(state="success")),
            models.Index(fields=["timeout_at"], name="run_timeout", condition=Q(timeout_at__isnull=False)),
            models.Index(fields=["dag", "state"], name="run_active", condition=Q(state__in=ACTIVE_RUN_STATES)),
        ]

    def __str__(self) -> str:
        return self.run_id

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_RUN_STATES


def describe_run(run: Any, dag_id: str) -> dict[str, Any]:
    """A run as the sandbox gets it."""
    names = (
        "run_id",
        "run_type",
        "state",
        "conf",
        "logical_date",
        "data_interval_start",
        "data_interval_end",
        "run_after",
        "partition_key",
        "partition_date",
    )
    dates = {"id": run.pk, "queued_at": run.queued_at, "start_date": run.started_at, "end_date": run.ended_at}
    return {"dag_id": dag_id, **{name: getattr(run, name) for name in names}, **dates}


class TaskInstance(TenantModel):
    """A task in a run, with its newest try. Each column that a claim needs is here, so that it needs no parsing."""

    run = models.ForeignKey(DagRun, models.CASCADE, related_name="instances", db_index=False)
    task_id = models.CharField(max_length=250)
    map_index = models.IntegerField()
    state = models.CharField(max_length=20, null=True)
    operator = models.TextField()
    pool = models.CharField(max_length=250)
    lane = models.TextField(help_text="Ready instances of a run that share one can start or must wait alike.")
    pool_slots = models.IntegerField()
    queue = models.TextField()
    priority = models.IntegerField()
    max_tries = models.IntegerField()

    try_number = models.IntegerField(db_default=0)
    try_is_open = models.BooleanField(db_default=False, help_text="The next start goes on with this try's number.")
    has_begun = models.BooleanField(db_default=False, help_text="Whether its code may have started, under this lease.")
    reschedules = models.IntegerField(db_default=0)
    log_size = models.BigIntegerField(db_default=0)
    scheduled_at = models.DateTimeField(null=True)
    first_started_at = models.DateTimeField(null=True, help_text="A rescheduled sensor's timeout counts from here.")
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, help_text="When a task that waits is ready again.")
    deferral = models.TextField(null=True, help_text="Encrypted, since a trigger's arguments may hold secrets.")
    trigger_deployment = models.ForeignKey(Deployment, models.RESTRICT, null=True, related_name="+", db_index=False)
    lease = models.UUIDField(null=True)
    lease_expires_at = models.DateTimeField(null=True)

    error = models.TextField(db_default="")
    result_length = models.IntegerField(null=True)
    skips = JSONTextField(null=True)
    label = models.TextField(null=True, help_text="Its map_index_template, rendered.")
    links = JSONTextField(null=True)
    rendered = JSONTextField(null=True, help_text="Its template fields, masked, until its try is recorded.")
    note = models.TextField(null=True)
    loop = models.TextField(null=True, help_text="Of a loop's gate: what the iteration under way knows of the last.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "task_id", "map_index"], name="one_instance_in_a_run")]
        indexes = [
            models.Index(
                fields=["run", "lane", "-priority", "id"], name="instance_ready", condition=Q(state="scheduled")
            ),
            models.Index(fields=["project", "pool"], name="instance_deferred", condition=Q(state="deferred")),
            models.Index(fields=["project", "run", "id"], name="instance_failed", condition=Q(state="failed")),
            models.Index(fields=["project"], name="instance_asking", condition=Q(state="awaiting_input")),
            models.Index(fields=["due_at"], name="instance_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["lease_expires_at"], name="instance_leased", condition=Q(lease__isnull=False)),
        ]

    def __str__(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


class TaskTry(TenantModel):
    """The one recorded outcome of a try."""

    instance = models.ForeignKey(TaskInstance, models.CASCADE, related_name="tries", db_index=False)
    version = models.ForeignKey(DagVersion, models.RESTRICT, related_name="+", db_index=False)
    number = models.IntegerField()
    state = models.CharField(max_length=20)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField()
    error = models.TextField()
    rendered = JSONTextField(null=True)
    peak_memory = models.BigIntegerField(null=True)
    cpu_seconds = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["instance", "number"], name="one_outcome_for_a_try")]


class LogChunk(TenantModel):
    """A piece of a try's log. A small one is in the row, and a large one is a file in storage."""

    instance = models.ForeignKey(TaskInstance, models.CASCADE, related_name="+", db_index=False)
    try_number = models.IntegerField()
    end = models.BigIntegerField(help_text="The length of the log, in characters, up to the end of this piece.")
    text = models.TextField()
    file = models.CharField(max_length=200, db_default="")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["instance", "try_number", "end"], name="one_chunk_at_a_place")]


class XCom(TenantModel):
    instance = models.ForeignKey(TaskInstance, models.CASCADE, related_name="xcoms", db_index=False)
    key = models.CharField(max_length=512)
    value = models.TextField(help_text="Tagged JSON, as the sandbox wrote it. Empty if it is in a file.")
    file = models.CharField(max_length=200, db_default="")
    created_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["instance", "key"], name="one_xcom_of_a_key")]


class Callback(TenantModel):
    """A call that no task's own process can make: a DAG's callback, or that of a task whose process died."""

    run = models.ForeignKey(DagRun, models.CASCADE, related_name="callbacks")
    instance = models.ForeignKey(TaskInstance, models.CASCADE, null=True, related_name="+")
    version = models.ForeignKey(DagVersion, models.RESTRICT, related_name="+", db_index=False)
    try_number = models.IntegerField(default=0)
    state = models.CharField(max_length=20)
    reason = models.TextField()
    called_at = models.DateTimeField(null=True)
    output = models.TextField(blank=True)


class Pool(TenantModel):
    """`default_pool` is implied, with DEFAULT_SLOTS, until a project stores its own."""

    DEFAULT_SLOTS = DEFAULT_POOL_SLOTS

    name = models.CharField(max_length=250)
    slots = models.IntegerField(help_text="-1 for no limit.")
    description = models.TextField(null=True)
    include_deferred = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_pool_of_a_name")]


class Backfill(TenantModel):
    """Runs of a DAG for a range of past dates. They are made as room appears, under a limit of their own."""

    class Reprocess(models.TextChoices):
        NONE = "none", "Dates that have no run"
        FAILED = "failed", "Those, and dates whose run failed"
        COMPLETED = "completed", "Every date, again if it has run"

    dag = models.ForeignKey(Dag, models.CASCADE, related_name="backfills")
    from_date = models.DateTimeField()
    to_date = models.DateTimeField()
    conf = JSONTextField(null=True)
    reprocess = models.CharField(max_length=20, choices=Reprocess)
    newest_version = models.BooleanField(help_text="Whether a run that is run again moves to the newest version.")
    max_active_runs = models.IntegerField()
    is_paused = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)
    completed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dag"], condition=Q(completed_at=None), name="one_backfill")]


class BackfillDate(TenantModel):
    """It waits until it has a run, or a reason to have none."""

    backfill = models.ForeignKey(Backfill, models.CASCADE, related_name="dates")
    run_after = models.DateTimeField()
    start = models.DateTimeField()
    end = models.DateTimeField()
    run = models.ForeignKey(DagRun, models.SET_NULL, null=True, related_name="+")
    is_waiting = models.BooleanField(default=True)
    reason = models.CharField(max_length=20, null=True)

    class Meta:
        indexes = [models.Index(fields=["backfill", "id"], name="date_waiting", condition=Q(is_waiting=True))]


class InputRequest(TenantModel):
    """The last question that a task put to a person."""

    instance = models.OneToOneField(TaskInstance, models.CASCADE, related_name="+")
    question = JSONTextField(help_text="A `dagyard_core.wire.Question`.")
    created_at = models.DateTimeField()
    answer = JSONTextField(null=True)


class StateEntry(TenantModel):
    """A value that a task keeps for its later tries, or for whoever next works on an asset."""

    instance = models.ForeignKey(TaskInstance, models.CASCADE, null=True, related_name="+")
    asset = models.TextField(null=True)
    key = models.CharField(max_length=512)
    value = models.TextField()
    expires_at = models.DateTimeField(null=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "instance", "asset", "key"], nulls_distinct=False, name="one_state_of_a_key"
            )
        ]


class Litter(models.Model):
    """A file in storage whose XCom is gone. A trigger in the database writes these, whatever deleted the row."""

    file = models.CharField(max_length=200)
    due_at = models.DateTimeField(db_index=True, help_text="A little later, since a reader may have its name.")
