from __future__ import annotations

from django.db import models

from apps.accounts.models import Organization


class Usage(models.Model):
    """It names its project in text, so that it outlives it. A preview's is counted as its project's."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="usage", db_index=False)
    project = models.TextField()
    month = models.DateField()
    task_seconds = models.FloatField(db_default=0)
    stored_bytes = models.BigIntegerField(db_default=0, help_text="The most that was measured.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["organization", "month", "project"], name="one_usage_a_month")]
