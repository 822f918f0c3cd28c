from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Max
from django.db.models.functions import Least, Now

from apps.accounts.models import User
from apps.deployments import archives, layout, trees
from apps.deployments.models import DagFile, Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from dagyard.errors import InvalidError, TooLargeError


def active_deployment() -> Deployment | None:
    return Deployment.objects.filter(status=Deployment.Status.ACTIVE).first()


def _newest() -> Deployment | None:
    return Deployment.objects.exclude(status=Deployment.Status.FAILED).order_by("number").last()


def deployment_from_upload(*, project: Project, upload: UploadedFile[Any] | None, author: User) -> Deployment:
    if upload is None or upload.file is None:
        raise InvalidError("No file came. Send a zip, a tar or a .py file in the multipart field “archive”.")
    if (upload.size or 0) > archives.UPLOAD_BYTES:
        raise TooLargeError(archives.UPLOAD_TOO_LARGE)
    file, name = upload.file, upload.name or "The upload"
    deployment = _deploy(project, lambda into: archives.unpack(file, name, into), name, author, always=True)
    assert deployment
    return deployment


def deployment_from_folder(*, project: Project, folder: Path) -> Deployment | None:
    """None if the folder is as it was at the last deployment."""
    entries = archives.folder_entries(folder, leave_out=settings.DATA.root)
    return _deploy(project, lambda into: archives.write(entries, into), f"{folder.name}/", None, always=False)


def _deploy(
    project: Project, unpack: Callable[[Path], list[str]], origin: str, author: User | None, *, always: bool
) -> Deployment | None:
    with trees.scratch() as scratch:
        (unpacked := Path(scratch, "tree")).mkdir()
        warnings = unpack(unpacked)
        root = layout.project_root(unpacked)
        warnings += layout.drop_stray_links(root)
        digest = layout.digest(root)
        if not always and (newest := _newest()) and newest.digest == digest:
            return None
        same = Deployment.objects.filter(digest=digest).first()
        deployment = Deployment(
            project=project,
            digest=digest,
            archive=same.archive if same else trees.store(root, f"{project.pk}/deployments/{digest}.tar.gz"),
            dags_folder=layout.dags_folder(root),
            origin=origin,
            author=author,
            warnings=warnings[:100],
        )
        inferred = None if project.dialect else layout.infer_dialect(root)
        trees.keep(root, digest)
    with transaction.atomic():
        current = project.lock()
        if inferred and not current.dialect:
            current.dialect, current.dialect_reason = inferred
            current.save(update_fields=["dialect", "dialect_reason"])
        return _build(current, deployment)


def _build(locked: Project, deployment: Deployment) -> Deployment:
    assert locked.dialect
    deployment.dialect = locked.dialect
    deployment.number = (Deployment.objects.aggregate(last=Max("number"))["last"] or 0) + 1
    deployment.save()
    job_request(project_id=locked.pk, kind=Job.Kind.BUILD, subject=deployment.pk)
    return deployment


@transaction.atomic
def dialect_change(*, project: Project, dialect: int, author: User) -> Deployment | None:
    """Deploys the same files again, since the dialect decides what they mean."""
    current = project.lock()
    current.dialect, current.dialect_reason = dialect, ""
    current.save(update_fields=["dialect", "dialect_reason"])
    newest = _newest()
    return redeploy(project=current, author=author) if newest and newest.dialect != dialect else None


@transaction.atomic
def redeploy(*, project: Project, author: User) -> Deployment | None:
    """Build the files that were last uploaded again, under the project's settings as they are now."""
    locked = project.lock()
    if not (last := Deployment.objects.order_by("number").last()):
        return None
    same = {name: getattr(last, name) for name in ("digest", "archive", "dags_folder", "origin")}
    return _build(locked, Deployment(project=project, author=author, **same))


def files_reparse(*, project: Project, having_read: str, after_seconds: float = 0) -> None:
    """Parse again the active files that read something which has changed."""
    files = DagFile.objects.filter(deployment__status=Deployment.Status.ACTIVE, reads__has_key=having_read)
    if files.update(reparse_at=Least("reparse_at", Now() + timedelta(seconds=after_seconds))):
        job_request(project_id=project.pk, kind=Job.Kind.REPARSE, subject=project.pk, after_seconds=after_seconds)
