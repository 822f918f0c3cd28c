from __future__ import annotations

from typing import ClassVar, Self, TypeVar

from django.db import models
from django.urls import reverse
from django_scopes import ScopeError, get_scope

from apps.accounts.models import Organization, validate_slug
from apps.projects.keys import new_wrapped_key

M = TypeVar("M", bound=models.Model)


class Dialect(models.IntegerChoices):
    AIRFLOW_2 = 2, "Airflow 2"
    AIRFLOW_3 = 3, "Airflow 3"


class Project(models.Model):
    """What one Airflow installation is: its own DAGs, secrets, pools and disk."""

    REMOVED = "~"  # Starts the slug of one that is being deleted, which no URL can then name.

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="projects")
    slug = models.CharField(max_length=50, validators=[validate_slug])
    dialect = models.PositiveSmallIntegerField(choices=Dialect, null=True, blank=True)
    dialect_reason = models.TextField(blank=True, help_text="Why it was inferred, if nobody chose it.")
    dags_folder = models.TextField(db_default="", blank=True, default="", help_text="Empty to have it found.")
    is_locked_to_git = models.BooleanField(db_default=False, default=False)
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="previews")
    expires_at = models.DateTimeField(null=True, blank=True, help_text="When it is removed.")
    is_halted = models.BooleanField(db_default=False, default=False, help_text="Suspended, or waiting to be deleted.")
    task_memory_mb = models.PositiveIntegerField(null=True, blank=True, help_text="Empty for the server's default.")
    retention_days = models.PositiveIntegerField(null=True, blank=True, help_text="Empty to keep all history.")
    stored_bytes = models.BigIntegerField(db_default=0, default=0)
    wrapped_key = models.TextField(default=new_wrapped_key)
    vault_revision = models.BigIntegerField(default=0, help_text="Counts changes to Variables and Connections.")
    environment_revision = models.BigIntegerField(db_default=0, help_text="When a variable of its own last changed.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "slug"], name="one_project_of_a_name")]

    def __str__(self) -> str:
        return self.slug

    @property
    def is_preview(self) -> bool:
        return self.parent_id is not None

    def url(self, name: str, *arguments: object) -> str:
        return reverse(name, args=[self.organization.slug, self.slug, *arguments])

    def lock(self) -> Project:
        """The row as it is now, held until the transaction ends. It orders deployments and changes of secrets."""
        return Project.objects.select_for_update(no_key=True).get(pk=self.pk)


class TenantManager(models.Manager[M]):
    """Stricter than django-scopes' own manager, which lets `scope(project=None)` and inserts through."""

    def get_queryset(self) -> models.QuerySet[M]:
        current = get_scope()  # type: ignore[no-untyped-call]
        if not current.get("_enabled", True):
            return super().get_queryset()
        if not current.get("project"):
            raise ScopeError(f"A query on {self.model.__name__} needs `with scope(project=…)`.")
        return super().get_queryset().filter(project=current["project"])


class TenantModel(models.Model):
    """A row of one project. A query raises unless it runs inside `scope(project=…)`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True
