"""The job that deletes a project or a preview: first its work is stopped, then its files go, then its rows."""

from __future__ import annotations

from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.alerts.models import Rule
from apps.dags.models import Dag
from apps.deployments.models import Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.previews.services import preview_remove
from apps.projects.models import Project, TenantModel
from apps.runs.editing import run_mark
from apps.runs.models import ACTIVE_RUN_STATES, DagRun
from apps.usage.services import files_elsewhere, folders_of, storage_record
from apps.worker.sandboxes import Sandboxes
from dagyard.embedded import toolchain
from dagyard.storage import may_delete_files, store
from dagyard_core.states import RunState
from dagyard_sandbox import folders

_SETTLE_SECONDS = 2  # For the last words of a stopped task to be recorded.


def remove(sandboxes: Sandboxes, project: Project, _: int) -> None:
    with transaction.atomic():
        project = project.lock()
        if not project.expires_at:
            return None
        wait = (project.expires_at - timezone.now()).total_seconds()
        if wait <= 0 and not project.slug.startswith(Project.REMOVED):
            return preview_remove(project)
    if wait > 0 or not _is_still(sandboxes, project) or not may_delete_files():
        return job_request(
            project_id=project.pk, kind=Job.Kind.REMOVE, subject=project.pk, after_seconds=max(wait, _SETTLE_SECONDS)
        )
    digests = set(Deployment.objects.exclude(digest="").values_list("digest", flat=True))
    digests -= set(
        Deployment._base_manager.exclude(project=project).filter(digest__in=digests).values_list("digest", flat=True)
    )
    folders.delete(toolchain.locate(), [*folders_of(project.pk), *(settings.DATA.trees / each for each in digests)])
    for name, _size in files_elsewhere(project.pk):
        store.delete(name)
    with transaction.atomic():
        storage_record(project.organization_id, project.pk, 0)
        Rule.objects.all().delete()
        # Django would read every row of the history into memory, to find what points to it.
        for model in (each for each in apps.get_models() if issubclass(each, TenantModel)):
            model.objects.all()._raw_delete("default")
        project.delete()
    return None


def _is_still(sandboxes: Sandboxes, project: Project) -> bool:
    for preview in (previews := list(project.previews.all())):
        preview_remove(preview)
    Dag.objects.update(is_paused=True)
    for run in (runs := list(DagRun.objects.filter(state__in=ACTIVE_RUN_STATES))):
        run_mark(run=run, state=RunState.FAILED)
    others = Job.objects.exclude(kind=Job.Kind.REMOVE)
    others.filter(lease=None).delete()
    return not previews and not runs and not others.exists() and not sandboxes.close_idle(project.pk)
