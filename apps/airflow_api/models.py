from __future__ import annotations

from django.db import models

from apps.accounts.models import User
from apps.dags.models import Dag
from apps.projects.models import TenantModel


class Favorite(TenantModel):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    dag = models.ForeignKey(Dag, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dag", "user"], name="one_favorite")]
