from __future__ import annotations

from django.db import models

from apps.projects.models import TenantModel
from dagyard.db import JSONTextField


class HistoryImport(TenantModel):
    """One reading of another Airflow's runs."""

    class Paused(models.TextChoices):
        KEEP = "keep", "Change nothing: only bring the runs"
        MOVE = "move", "Take over: pause each running DAG there, and unpause it here"
        COPY = "copy", "Copy the flags: a DAG that runs there runs here too"

    url = models.TextField()
    sealed = models.TextField(help_text="The credentials, until the import has ended.")
    runs = models.IntegerField(help_text="How many of each DAG's newest.")
    paused = models.CharField(max_length=10, choices=Paused)
    taking = JSONTextField(
        default=list, help_text="The DAGs that ran there, may have been paused by us, and do not run here yet."
    )
    failure = models.TextField(blank=True)
    report = JSONTextField(null=True, help_text="By DAG.")
    created_at = models.DateTimeField(auto_now_add=True)

    @property
    def status(self) -> str:
        return "running" if self.sealed else "failed" if self.failure else "success"
