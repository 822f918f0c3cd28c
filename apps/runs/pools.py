from __future__ import annotations

from collections import Counter

from django.db import IntegrityError, transaction
from django.db.models import Sum

from apps.jobs.services import wake
from apps.projects.models import Project
from apps.runs.models import Pool, TaskInstance
from dagyard.errors import ConflictError, InvalidError
from dagyard_core.spec import DEFAULT_POOL


def pools_of(project: Project) -> dict[str, Pool]:
    implied = Pool(project=project, name=DEFAULT_POOL, slots=Pool.DEFAULT_SLOTS, description="Default pool")
    return {pool.name: pool for pool in (implied, *Pool.objects.order_by("pk"))}


def slots_taken() -> dict[str, int]:
    return dict(TaskInstance.objects.filter(lease__isnull=False).values_list("pool").annotate(Sum("pool_slots")))


def slots_by_state() -> Counter[tuple[str, str]]:
    """By pool and state. Each has an index of its own."""
    slots = Counter({(pool, "running"): count for pool, count in slots_taken().items()})
    for state in ("scheduled", "deferred"):
        rows = TaskInstance.objects.filter(state=state).values_list("pool").annotate(Sum("pool_slots"))
        slots.update({(pool, state): count for pool, count in rows})
    return slots


@transaction.atomic
def pool_save(pool: Pool) -> Pool:
    try:
        pool.save()
    except IntegrityError:
        raise ConflictError(f"The pool {pool.name} already exists.") from None
    wake("dispatch")
    return pool


def pool_delete(pool: Pool) -> None:
    if pool.name == DEFAULT_POOL:
        raise InvalidError("The default pool cannot be deleted.")
    pool.delete()
