from __future__ import annotations

from django.db import models

from apps.dags.models import Dag
from apps.projects.models import TenantModel
from apps.runs.models import DagRun, TaskInstance
from dagyard.db import JSONTextField


class Asset(TenantModel):
    """What Airflow 2 calls a dataset. There its name is its URI."""

    name = models.TextField()
    uri = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_asset_of_a_name")]

    @property
    def keys(self) -> tuple[str, str]:
        """By which a DAG may name it."""
        return f"name:{self.name}", f"uri:{self.uri}"


class Alias(TenantModel):
    """A name that stands for whichever assets a task updates through it."""

    name = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_alias_of_a_name")]


class AssetEvent(TenantModel):
    asset = models.ForeignKey(Asset, models.CASCADE, related_name="events")
    extra = JSONTextField(default=dict)
    aliases = models.JSONField(default=list)
    partition_key = models.TextField(null=True)
    source = models.ForeignKey(TaskInstance, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [
            models.Index(fields=["asset", "id"], name="event_history"),
            models.Index(fields=["asset"], name="event_of_alias", condition=~models.Q(aliases=[])),
        ]


class Subscription(TenantModel):
    """A key in the condition of a DAG's current version."""

    dag = models.ForeignKey(Dag, models.CASCADE, related_name="+")
    key = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["project", "key"], name="subscribers")]


class Arrival(TenantModel):
    """An event that a DAG subscribes to. It waits with no run until the DAG's condition is met."""

    dag = models.ForeignKey(Dag, models.CASCADE, related_name="+", db_index=False)
    event = models.ForeignKey(AssetEvent, models.CASCADE, related_name="arrivals")
    key = models.TextField()
    partition = models.TextField(null=True, help_text="The partition of the DAG that the event's own was mapped to.")
    run = models.ForeignKey(DagRun, models.CASCADE, null=True, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["dag", "event"], name="arrival_waiting", condition=models.Q(run=None))]
