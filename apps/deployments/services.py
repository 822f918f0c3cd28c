from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Max
from django.db.models.functions import Least, Now

from apps.accounts.models import User
from apps.deployments import archives, folders, layout, trees
from apps.deployments.models import DagFile, Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Dialect, Project
from dagyard.errors import ConflictError, TooLargeError
from dagyard_core import limits


def active_deployment() -> Deployment | None:
    return Deployment.objects.filter(status=Deployment.Status.ACTIVE).first()


def newest_deployment() -> Deployment | None:
    """The active one, or one that is being built to take its place."""
    return Deployment.objects.exclude(status=Deployment.Status.FAILED).order_by("turn", "number").last()


class Tree(NamedTuple):
    """Files that are stored, and ready to be deployed."""

    digest: str
    archive: str
    dags_folder: str
    warnings: list[str]
    dialect: tuple[int, str] | None = None  # And why, for a project that has none yet.


def tree_store(project: Project, fill: Callable[[Path], list[str]], *, unwrap: bool = True) -> Tree:
    """`fill` writes the files into a folder, and returns warnings."""
    if project.organization.stored_bytes > project.organization.quota("storage_mb") * limits.MB + limits.STORAGE_SLACK:
        raise TooLargeError("The organization is far over its storage quota, so nothing can be deployed.")
    with trees.scratch() as scratch:
        (root := Path(scratch, "tree")).mkdir()
        warnings = fill(root)
        root = layout.project_root(root) if unwrap else root
        warnings += layout.drop_stray_links(root)
        digest, dags_folder = layout.digest(root), layout.dags_folder(root, project.dags_folder)
        same = Deployment.objects.filter(digest=digest).first()
        archive = same.archive if same else trees.store(root, f"{project.pk}/deployments/{digest}.tar.gz")
        dialect = None if project.dialect else layout.infer_dialect(root)
        trees.keep(root, digest)
    return Tree(digest, archive, dags_folder, warnings[:100], dialect)


def _next(column: str) -> int:
    return (Deployment.objects.aggregate(last=Max(column))["last"] or 0) + 1


@transaction.atomic
def deployment_submit(deployment: Deployment, tree: Tree | None) -> Deployment:
    """With no tree it only takes its place in the order, and is submitted again once it has one."""
    project = deployment.project.lock()
    if tree and tree.dialect and not project.dialect:
        project.dialect, project.dialect_reason = tree.dialect
        project.save(update_fields=["dialect", "dialect_reason"])
    deployment.dialect = project.dialect or Dialect.AIRFLOW_2
    if not deployment.pk:
        deployment.number, deployment.turn = _next("number"), _next("turn")
    if tree:
        deployment.digest, deployment.archive, deployment.dags_folder, deployment.warnings, _ = tree
    deployment.save()
    if tree:
        job_request(project_id=project.pk, kind=Job.Kind.BUILD, subject=deployment.pk)
    return deployment


def deployment_wait(deployment: Deployment, seconds: float) -> bool:
    """Returns whether its build has ended."""
    limit = time.monotonic() + seconds
    while deployment.status == Deployment.Status.BUILDING and time.monotonic() < limit:
        time.sleep(0.04)
        deployment.refresh_from_db()
    return deployment.status != Deployment.Status.BUILDING


def refuse_if_locked(project: Project) -> None:
    if project.is_locked_to_git:
        raise ConflictError("The project is locked to git. Push the change, or unlock the project on its Git page.")


def deployment_from_archive(
    *, project: Project, upload: UploadedFile[Any], author: User, is_strict: bool = False, is_folder: bool = False
) -> Deployment:
    """`is_folder` is for one that a browser has packed whole, with what git would ignore."""
    refuse_if_locked(project)
    if (upload.size or 0) > archives.UPLOAD_BYTES:
        raise TooLargeError(archives.UPLOAD_TOO_LARGE)
    name = upload.name or "The upload"

    def fill(into: Path) -> list[str]:
        assert upload.file
        if not is_folder:
            return archives.unpack(upload.file, name, into)
        (whole := into.with_name("whole")).mkdir()
        warnings = archives.unpack(upload.file, name, whole) + layout.drop_stray_links(whole)
        return warnings + archives.write(folders.entries(whole, within=whole), into)

    origin = f"{name.removesuffix('.tar')}/" if is_folder else name
    deployment = Deployment(project=project, origin=origin, author=author, is_strict=is_strict)
    return deployment_submit(deployment, tree_store(project, fill))


def deployment_from_folder(*, project: Project, folder: Path) -> Deployment | None:
    """None if the folder is as it was at the last deployment."""
    refuse_if_locked(project)
    entries = folders.entries(folder, leave_out=settings.DATA.root)
    tree = tree_store(project, lambda into: archives.write(entries, into))
    if (newest := newest_deployment()) and newest.digest == tree.digest:
        return None
    return deployment_submit(Deployment(project=project, origin=f"{folder.name}/"), tree)


@transaction.atomic
def deployment_restore(deployment: Deployment) -> None:
    """A rollback. It goes live again with the packages, dialect and DAG folder that it had."""
    project = deployment.project.lock()
    deployment.refresh_from_db()
    if deployment.status == Deployment.Status.FAILED:
        raise ConflictError(f"Deployment {deployment.number} failed, so it cannot be made active.")
    if not deployment.can_be_restored and deployment == newest_deployment():
        return
    if deployment.status != Deployment.Status.ACTIVE:  # If it is, a new turn is enough to overrule a later build.
        deployment.status, deployment.failure = Deployment.Status.BUILDING, ""
        if deployment.digest:
            job_request(project_id=deployment.project_id, kind=Job.Kind.BUILD, subject=deployment.pk)
    deployment.turn = _next("turn")
    deployment.save(update_fields=["status", "failure", "turn"])
    if deployment.digest and project.dialect != deployment.dialect:  # Or the next edit would change it back.
        project.dialect, project.dialect_reason = deployment.dialect, f"Deployment {deployment.number} was restored."
        project.save(update_fields=["dialect", "dialect_reason"])


@transaction.atomic
def reading_change(
    *, project: Project, author: User, dialect: int | None = None, dags_folder: str | None = None
) -> Deployment | None:
    """Deploys the same files again, since these two decide what they mean."""
    current = project.lock()
    if dialect:
        current.dialect, current.dialect_reason = dialect, ""
    folder_before = current.dags_folder
    if dags_folder is not None:
        current.dags_folder = dags_folder.strip() and str(
            archives.inner_path(dags_folder.strip().replace("\\", "/").strip("/"))
        )
    is_moved = current.dags_folder != folder_before
    current.save(update_fields=["dialect", "dialect_reason", "dags_folder"])
    newest = newest_deployment()
    return (
        redeploy(project=current, author=author) if is_moved or (newest and newest.dialect != current.dialect) else None
    )


@transaction.atomic
def redeploy(*, project: Project, author: User) -> Deployment | None:
    """Build the files that were last chosen again, under the project's settings as they are now."""
    locked = project.lock()
    chosen = Deployment.objects.exclude(digest="").exclude(is_strict=True, status=Deployment.Status.FAILED)
    if not (last := chosen.order_by("turn", "number").last()):
        return None
    dags_folder = layout.dags_folder(trees.fetch(last.archive, last.digest), locked.dags_folder)
    deployment = Deployment(project=project, author=author, origin=last.origin, commit=last.commit, edited=last.edited)
    return deployment_submit(deployment, Tree(last.digest, last.archive, dags_folder, []))


def files_reparse(*, project: Project, having_read: str, after_seconds: float = 0) -> None:
    """Parse again the active files that read something which has changed."""
    files = DagFile.objects.filter(deployment__status=Deployment.Status.ACTIVE, reads__has_key=having_read)
    if files.update(reparse_at=Least("reparse_at", Now() + timedelta(seconds=after_seconds))):
        job_request(project_id=project.pk, kind=Job.Kind.REPARSE, subject=project.pk, after_seconds=after_seconds)
