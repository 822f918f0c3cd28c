from __future__ import annotations

import json
from typing import Any, ClassVar

from django.db import models

from apps.projects import keys
from apps.projects.models import TenantModel


class Secret(TenantModel):
    """A named value, encrypted under its project's key."""

    kind: ClassVar[str]

    key = models.CharField(max_length=250)
    description = models.TextField(null=True)
    sealed = models.TextField()
    revision = models.BigIntegerField(help_text="The project's vault_revision when the value last changed.")

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="one_%(class)s_of_a_key")]

    def reveal(self, wrapped_key: str) -> Any:
        return json.loads(keys.unwrap(wrapped_key).decrypt(self.sealed))


class Variable(Secret):
    """Its value is text."""

    kind = "variable"

    is_secret = models.BooleanField(default=False, help_text="Marked so, whatever its name.")


class Connection(Secret):
    """Its value is a dict of FIELDS."""

    kind = "connection"
    FIELDS = ("conn_type", "host", "login", "password", "schema", "port", "extra")


class EnvironmentVariable(Secret):
    """Its value is a dict of `text` and `is_secret`."""

    kind = "environment variable"


class SecretFile(Secret):
    """Its key is a path in the sandbox, and its value is in base64."""

    kind = "secret file"


class Use(TenantModel):
    """A task of the DAG has read this Variable or Connection."""

    dag = models.ForeignKey("dags.Dag", models.CASCADE, related_name="+", db_index=False)
    reference = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dag", "reference"], name="one_use")]
        indexes = [models.Index(fields=["project", "reference"], name="use_of_a_secret")]
