"""The job that deletes a preview: first its work is stopped, then its files go, then its rows."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from apps.dags.models import Dag
from apps.deployments.models import Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.previews.services import preview_remove
from apps.projects.models import Project
from apps.runs.editing import run_mark
from apps.runs.models import ACTIVE_RUN_STATES, DagRun
from apps.worker.sandboxes import Sandboxes
from dagyard_core.states import RunState

_SETTLE_SECONDS = 2  # For the last words of a stopped task to be recorded.


def remove(sandboxes: Sandboxes, project: Project, _: int) -> None:
    with transaction.atomic():
        project = project.lock()
        if not project.expires_at:
            return None
        wait = (project.expires_at - timezone.now()).total_seconds()
        if wait <= 0 and not project.slug.startswith(Project.REMOVED):
            return preview_remove(project)
    if wait > 0 or not _is_still(sandboxes, project):
        return job_request(
            project_id=project.pk, kind=Job.Kind.REMOVE, subject=project.pk, after_seconds=max(wait, _SETTLE_SECONDS)
        )
    digests = set(Deployment.objects.exclude(digest="").values_list("digest", flat=True))
    digests -= set(
        Deployment._base_manager.exclude(project=project).filter(digest__in=digests).values_list("digest", flat=True)
    )
    own = (place / str(project.pk) for place in (settings.DATA.disks, settings.DATA.environments))
    for folder in (
        *own,
        Path(default_storage.path(str(project.pk))),
        *(settings.DATA.trees / each for each in digests),
    ):
        _delete(folder)
    project.delete()
    return None


def _is_still(sandboxes: Sandboxes, project: Project) -> bool:
    Dag.objects.update(is_paused=True)
    for run in (runs := list(DagRun.objects.filter(state__in=ACTIVE_RUN_STATES))):
        run_mark(run=run, state=RunState.FAILED)
    others = Job.objects.exclude(kind=Job.Kind.REMOVE)
    others.filter(lease=None).delete()
    return not runs and not others.exists() and not sandboxes.close_idle(project.pk)


def _delete(top: Path) -> None:
    """Nothing of the project's runs any more, so a folder that a task closed can safely be opened."""
    for folder, folders, _ in os.walk(top):
        for path in (Path(folder, name) for name in folders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)
