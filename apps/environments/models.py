from __future__ import annotations

import functools

import msgspec
from django.db import models

from apps.environments.recipe import Choices, Locked
from apps.projects import keys
from apps.projects.models import TenantModel


class Setup(TenantModel):
    """What a project's people chose. With no row, they chose nothing."""

    sealed = models.TextField(help_text="`Choices`, encrypted since an index's URL may hold a password.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project"], name="one_setup")]

    def reveal(self, wrapped_key: str) -> Choices:
        return msgspec.json.decode(keys.unwrap(wrapped_key).decrypt(self.sealed), type=Choices)


class Environment(TenantModel):
    """What a recipe resolved to. It never changes, and any worker can install it again."""

    recipe = models.CharField(max_length=64, help_text="The recipe's digest.")
    sealed = models.TextField(help_text="`Locked`, encrypted for the same reason.")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["project", "recipe"], name="environment_by_recipe")]

    @functools.cached_property
    def locked(self) -> Locked:
        return msgspec.json.decode(keys.unwrap(self.project.wrapped_key).decrypt(self.sealed), type=Locked)
