"""Values that a task keeps for its own later tries, or under an asset."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from apps.projects.models import Project
from apps.runs.claims import Claim
from apps.runs.models import StateEntry
from dagyard.errors import InvalidError
from dagyard_core import limits


class Store(NamedTuple):
    """Of a task instance, or else of an asset."""

    project: Project
    instance_pk: int | None
    asset: str | None

    def entries(self) -> QuerySet[StateEntry]:
        return StateEntry.objects.filter(asset=self.asset, instance=self.instance_pk)

    def live(self) -> QuerySet[StateEntry]:
        return self.entries().exclude(expires_at__lte=Now())

    def put(self, key: str, value: str, expires_at: datetime | None) -> None:
        if not 0 < len(key) <= limits.KEY_LENGTH or len(value) > limits.SECRET_BYTES:
            raise InvalidError(
                f"A state's key must have 1 to {limits.KEY_LENGTH} characters, "
                f"and its value at most {limits.SECRET_BYTES // limits.MB} MB."
            )
        entry = StateEntry(project=self.project, instance_id=self.instance_pk, asset=self.asset, key=key)
        entry.value, entry.expires_at = value, expires_at
        StateEntry.objects.bulk_create(
            [entry],
            update_conflicts=True,
            unique_fields=["project", "instance", "asset", "key"],
            update_fields=["value", "expires_at", "updated_at"],
        )


def _store(claim: Claim, asset: str | None) -> Store:
    return Store(claim.version.project, None if asset else claim.pk, asset)


def entries(claim: Claim, asset: str | None, key: str | None) -> QuerySet[StateEntry]:
    """Of the asset, or with none of the task instance. With no key, all of them."""
    found = _store(claim, asset).entries()
    return found if key is None else found.filter(key=key)


def get(claim: Claim, asset: str | None, key: str) -> str | None:
    return _store(claim, asset).live().filter(key=key).values_list("value", flat=True).first()


def put(claim: Claim, asset: str | None, key: str, value: str, seconds: float | None) -> None:
    _store(claim, asset).put(key, value, None if seconds is None else timezone.now() + timedelta(seconds=seconds))
