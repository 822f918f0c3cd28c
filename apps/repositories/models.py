from __future__ import annotations

from dataclasses import dataclass

import msgspec
from django.db import models

from apps.projects import keys
from apps.projects.models import TenantModel
from dagyard.db import JSONTextField


@dataclass(frozen=True)
class Credentials:
    private_key: str
    webhook_secret: str
    user: str = ""
    token: str = ""


class Repository(TenantModel):
    """The branch that a project follows. A preview's has only its branch, and takes the rest from its parent's."""

    url = models.TextField()
    branch = models.TextField(blank=True, help_text="Empty for the repository's default.")
    subfolder = models.TextField(blank=True)
    sealed = models.TextField(help_text="`Credentials`.")
    public_key = models.TextField()
    known_hosts = models.TextField(blank=True)
    revision = models.IntegerField(default=0, help_text="Counts changes to the above.")

    commit = JSONTextField(null=True, help_text="The last that was seen: a `dagyard_core.wire.Commit`.")
    tree = models.TextField(blank=True, help_text="Git's name for the files that were last deployed from it.")
    error = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    changed_at = models.DateTimeField(auto_now_add=True, help_text="Its settings or its files.")
    called_at = models.DateTimeField(null=True, help_text="By its webhook.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project"], name="one_repository")]

    @property
    def credentials(self) -> Credentials:
        return msgspec.json.decode(keys.unwrap(self.project.wrapped_key).decrypt(self.sealed), type=Credentials)

    @credentials.setter
    def credentials(self, credentials: Credentials) -> None:
        self.sealed = keys.unwrap(self.project.wrapped_key).encrypt(msgspec.json.encode(credentials)).decode()
