from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.http import FileResponse

from apps.deployments.services import active_deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects.models import Project
from dagyard.errors import ConflictError, InvalidError, MissingError
from dagyard_core import sandbox_paths
from dagyard_sandbox import disk
from dagyard_sandbox.jail import tenant_folder

_ERRORS = {FileNotFoundError: MissingError, FileExistsError: ConflictError}


class Place(NamedTuple):
    root: str | None
    parts: list[str]


def roots_of(project: Project) -> dict[str, Path]:
    own = settings.DATA.disks / str(project.pk)
    roots = {path: own / path[1:] for path in sandbox_paths.DISK if path != sandbox_paths.HOME}
    return dict(sorted(roots.items())) | (
        {sandbox_paths.HOME: own / "work" / str(active.number)} if (active := active_deployment()) else {}
    )


def place_of(roots: dict[str, Path], path: str) -> Place:
    root = next((each for each in roots if f"{path}/".startswith(f"{each}/")), None)
    return Place(root, path.removeprefix(root or "").split("/")[1:])


def shown(name: str) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in name)


def changed_at(entry: disk.Entry) -> datetime:
    return datetime.fromtimestamp(min(max(entry.changed_at, 0), 1e11), UTC)


@contextmanager
def reading(project: Project, path: str) -> Iterator[int]:
    """The folder that tasks know by that path, open. Whatever fails in it becomes an error for the user."""
    root, parts = place_of(roots := roots_of(project), path)
    if not root:
        raise InvalidError(f"{shown(path)}: The disk is at {', '.join(roots)}.")
    try:
        start = roots[root] if roots[root].exists() or root == sandbox_paths.HOME else tenant_folder(roots[root])
        with disk.folder(start, parts) as inside:
            yield inside
    except (OSError, ValueError, RecursionError) as error:
        raise _ERRORS.get(type(error), InvalidError)(  # type: ignore[arg-type]
            f"{shown(path)}: {getattr(error, 'strerror', None) or error}"
        ) from None


@contextmanager
def changing(project: Project, path: str, *, adds: bool) -> Iterator[int]:
    if project.is_locked_to_git and path.startswith(sandbox_paths.HOME):
        raise ConflictError(f"The project is locked to git, so {sandbox_paths.HOME} cannot be changed here.")
    if adds and project.organization.is_over_storage:
        raise ConflictError("The organization is over its storage quota. Delete files first.")
    with reading(project, path) as inside:
        yield inside
    job_request(project_id=project.pk, kind=Job.Kind.MEASURE, subject=project.pk)


def download(project: Project, path: str, name: str) -> FileResponse:
    with reading(project, path) as inside:
        file = disk.reader(inside, name)
    return FileResponse(file, as_attachment=True, filename=shown(name), content_type="application/octet-stream")
