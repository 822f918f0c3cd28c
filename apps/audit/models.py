from __future__ import annotations

from django.db import models

from apps.accounts.models import Organization


class Entry(models.Model):
    """Who did what. It names the person and the project in text, so that it outlives both. It holds no secret."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    project = models.TextField()
    actor = models.TextField()
    address = models.TextField(help_text="Where the request came from.")
    action = models.TextField()
    detail = models.TextField()
    event = models.TextField(db_default="", help_text="A short name for the kind of action.")
    dag_id = models.TextField(null=True)
    run_id = models.TextField(null=True)
    task_id = models.TextField(null=True)
    map_index = models.IntegerField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["organization", "id"], name="entry_of_organization")]
