"""Values that a task keeps for its own later tries, or under an asset."""

from __future__ import annotations

from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Now

from apps.runs.claims import Claim
from apps.runs.models import StateEntry
from dagyard.errors import InvalidError
from dagyard_core import limits


def entries(claim: Claim, asset: str | None, key: str | None) -> QuerySet[StateEntry]:
    """Of the asset, or with none of the task instance. With no key, all of them."""
    found = StateEntry.objects.filter(asset=asset, instance=None if asset else claim.pk)
    return found if key is None else found.filter(key=key)


def get(claim: Claim, asset: str | None, key: str) -> str | None:
    return entries(claim, asset, key).exclude(expires_at__lte=Now()).values_list("value", flat=True).first()


def put(claim: Claim, asset: str | None, key: str, value: str, seconds: float | None) -> None:
    if not 0 < len(key) <= limits.KEY_LENGTH or len(value) > limits.SECRET_BYTES:
        raise InvalidError(
            f"A state's key must have 1 to {limits.KEY_LENGTH} characters, "
            f"and its value at most {limits.SECRET_BYTES // limits.MB} MB."
        )
    entry = StateEntry(project=claim.version.project, instance_id=None if asset else claim.pk, asset=asset, key=key)
    entry.value, entry.expires_at = value, None if seconds is None else Now() + timedelta(seconds=seconds)
    StateEntry.objects.bulk_create(
        [entry],
        update_conflicts=True,
        unique_fields=["project", "instance", "asset", "key"],
        update_fields=["value", "expires_at"],
    )
