"""Deleting the installed packages that a project has left behind. A rollback installs them again from their lock."""

from __future__ import annotations

from datetime import timedelta
from pathlib import Path
from uuid import uuid4

from django.db.models import Q
from django.utils import timezone

from apps.deployments.models import Deployment
from apps.environments.models import Environment
from apps.runs.models import ACTIVE_RUN_STATES, DagRun

_NEWEST_KEPT = 5
_LATELY = timedelta(hours=1)  # Longer than a sandbox outlives its last run.
_DIGEST = "[0-9a-f]" * 32


def _wanted() -> set[str]:
    live = Deployment.objects.filter(status__in=[Deployment.Status.ACTIVE, Deployment.Status.BUILDING])
    runs = DagRun.objects.filter(Q(state__in=ACTIVE_RUN_STATES) | Q(ended_at__gt=timezone.now() - _LATELY))
    found = Environment.objects.select_related("project").filter(
        Q(pk__in=Environment.objects.order_by("-pk").values("pk")[:_NEWEST_KEPT])
        | Q(pk__in=live.values("environment"))
        | Q(pk__in=runs.values("version__deployment__environment"))
    )
    return {each.locked.digest for each in found}


def set_aside(home: Path) -> list[Path]:
    """What to delete of the project in scope. Each is renamed first, so that half of one is never taken for a whole."""
    if len(installed := list(home.glob(_DIGEST))) > _NEWEST_KEPT:
        wanted = _wanted()
        for folder in installed:
            if folder.name not in wanted:
                folder.rename(folder.with_suffix(f".{uuid4().hex}.old"))
    return list(home.glob("*.old"))
