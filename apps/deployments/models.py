from __future__ import annotations

from typing import Any

from django.db import models

from apps.accounts.models import User
from apps.environments.models import Environment
from apps.environments.recipe import Locked
from apps.projects.models import Dialect, TenantModel
from dagyard.db import JSONTextField


class Deployment(TenantModel):
    """A tree of files that never changes."""

    class Status(models.TextChoices):
        BUILDING = "building"
        ACTIVE = "active"
        SUPERSEDED = "superseded"
        FAILED = "failed"

    number = models.PositiveIntegerField()
    turn = models.PositiveIntegerField(db_default=0, help_text="The highest wins. A rollback gives it a new one.")
    status = models.CharField(max_length=20, choices=Status, default=Status.BUILDING)
    digest = models.CharField(max_length=64, help_text="Of its files. Empty until git has brought them.")
    archive = models.CharField(max_length=200, help_text="The name of the packed tree in storage.")
    dags_folder = models.TextField()
    dialect = models.PositiveSmallIntegerField(choices=Dialect)
    origin = models.TextField(help_text="Where the files came from, in words.")
    commit = JSONTextField(null=True, help_text="A `dagyard_core.wire.Commit`.")
    edited = JSONTextField(null=True, help_text="The paths whose text comes from the editor.")
    is_strict = models.BooleanField(db_default=False, help_text="It fails, rather than go live with a new error.")
    built_with = models.TextField(
        db_default="", help_text="Once it is built: all but its files that parsing depends on."
    )
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    warnings = models.JSONField(default=list)
    failure = models.TextField(blank=True)
    environment = models.ForeignKey(Environment, models.RESTRICT, null=True, related_name="+", db_index=False)
    config_file = models.TextField(db_default="", help_text="The path of its airflow.cfg.")
    virtualenv_pythons = JSONTextField(null=True, help_text="If its tasks make any, the versions that they name.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "number"], name="one_deployment_of_a_number"),
            models.UniqueConstraint(
                fields=["project"], condition=models.Q(status="active"), name="one_active_deployment"
            ),
        ]

    @property
    def locked(self) -> Locked:
        return self.environment.locked if self.environment else Locked()

    @property
    def can_be_restored(self) -> bool:
        return self.status == self.Status.SUPERSEDED

    def build(self) -> Build:
        return Build.objects.filter(deployment=self).first() or Build()

    def broken_files(self) -> models.QuerySet[DagFile]:
        return self.files.exclude(error="").order_by("path")

    def errors(self) -> list[dict[str, Any]]:
        errors = [{"file": file.path, "line": file.line, "message": file.error} for file in self.broken_files()]
        return [{"file": "", "line": None, "message": self.failure}, *errors] if self.failure else errors


class DagFile(TenantModel):
    """What the last parse of one of a deployment's files found, apart from its DAGs."""

    deployment = models.ForeignKey(Deployment, models.CASCADE, related_name="files", db_index=False)
    path = models.TextField()
    error = models.TextField(blank=True)
    line = models.PositiveIntegerField(null=True)
    trace = models.TextField(blank=True)
    reads = models.JSONField(
        default=dict, help_text="The Variables and Connections that it read, with their revisions."
    )
    dag_ids = JSONTextField(null=True)
    footprint = JSONTextField(null=True, help_text="A `dagyard_core.wire.Footprint`.")
    parsed_at = models.DateTimeField()
    reparse_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["deployment", "path"], name="one_file_at_a_path")]


class Build(TenantModel):
    """What building a deployment had to say. It is apart, since a deployment's own row is read all the time."""

    deployment = models.OneToOneField(Deployment, models.CASCADE, related_name="+")
    log = models.TextField(blank=True)
    ignored_settings = models.JSONField(default=list)
    container_setup = JSONTextField(null=True, help_text="A `dagyard_core.wire.ContainerSetup`.")
    base = models.ForeignKey(Deployment, models.SET_NULL, null=True, related_name="+", db_index=False)
    file_changes = JSONTextField(null=True, help_text="Against the base: added, removed or changed, by path.")
    dag_changes = JSONTextField(null=True, help_text="What going live did, by DAG.")

    def files_changed(self) -> dict[str, str]:
        return {path: change for path, change in (self.file_changes or {}).items() if not path.endswith("/")}
