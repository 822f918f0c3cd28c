"""Changing some of a project's files and keeping the rest. Each change is a deployment."""

from __future__ import annotations

import functools
import hashlib
import io
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from apps.accounts.models import User
from apps.deployments import archives, folders, layout, trees
from apps.deployments.archives import Entry
from apps.deployments.models import Deployment
from apps.deployments.services import (
    deployment_submit,
    deployment_wait,
    newest_deployment,
    refuse_if_locked,
    tree_store,
)
from apps.projects.models import Project
from dagyard.errors import ConflictError, InvalidError, TooLargeError
from dagyard_core.limits import MB

EDITABLE_BYTES = MB
_PATIENCE_SECONDS = 20
_BESIDE_THE_DAGS = ("requirements.txt", "pyproject.toml", "airflow.cfg", "packages.txt", "Dockerfile", ".env")


class ChangedMeanwhileError(ConflictError):
    def __init__(self, path: str, deployment: Deployment | None, content: bytes | None) -> None:
        self.content, where = content, f" in deployment {deployment.number}" if deployment else ""
        who = f" by {deployment.author}" if deployment and deployment.author else ""
        super().__init__(f"{path} is not as you opened it: it is different{where}{who}. Nothing was saved.")


def content_of(deployment: Deployment | None, path: str) -> bytes | None:
    """One byte more than can be edited, if there is that much."""
    return trees.read(deployment.archive, deployment.digest, path, EDITABLE_BYTES + 1) if deployment else None


def fingerprint(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def paths_of(deployment: Deployment) -> list[str]:
    root = trees.fetch(deployment.archive, deployment.digest)
    return sorted(str(path.relative_to(root)) for path in layout.walk(root) if not path.is_symlink() and path.is_file())


def _settled() -> Deployment | None:
    """A change made on files that are still being built would be lost, or take in an error of someone else's."""
    while (newest := newest_deployment()) and newest.status == Deployment.Status.BUILDING:
        if not deployment_wait(newest, _PATIENCE_SECONDS):
            raise ConflictError(f"Deployment {newest.number} is still being built. Save again when it has ended.")
    return newest


Plan = Callable[[Deployment | None], tuple[list[Entry], Iterable[str]]]  # Gives files to write, and paths to drop.


def _change(deployment: Deployment, plan: Plan, *, by_editor: bool) -> Deployment:
    refuse_if_locked(project := deployment.project)
    for _ in range(5):
        written, dropped = plan(base := _settled())
        touched = {*dropped, *(entry.name for entry in written)}
        old = folders.entries(trees.fetch(base.archive, base.digest), whole=True) if base else ()
        kept = [entry for entry in old if entry.name not in touched]
        if links := [
            entry.name
            for entry in kept
            if entry.kind == "link" and any(name.startswith(f"{entry.name}/") for name in touched)
        ]:
            raise InvalidError(f"{links[0]} is a link. Change the file where it leads.")
        tree = tree_store(project, functools.partial(archives.write, itertools.chain(kept, written)), unwrap=False)
        edited = set((base and base.edited) or ())
        deployment.edited = sorted(edited | touched if by_editor else edited - touched)
        with transaction.atomic():
            project.lock()
            if newest_deployment() == base:
                return deployment_submit(deployment, tree)
    raise ConflictError("Other deployments keep coming. Save again in a moment.")


def checked_path(path: str) -> str:
    inner = archives.inner_path(path.strip().replace("\\", "/"))
    if not inner.parts or path.endswith("/") or not archives.is_kept(inner):
        raise InvalidError(f"“{path}” cannot name a file. Give a path such as dags/orders.py.")
    return str(inner)


def file_save(
    *, project: Project, author: User, path: str, text: str | None, opened: str, is_strict: bool
) -> Deployment:
    """`opened` is the fingerprint of the file as its author saw it. A text of None deletes it."""
    path = checked_path(path)

    def plan(base: Deployment | None) -> tuple[list[Entry], list[str]]:
        if fingerprint(old := content_of(base, path)) != opened:
            raise ChangedMeanwhileError(path, base, old)
        if text is None:
            return [], [path]
        # A browser sends CRLF, whatever the file had.
        content = text.replace("\r\n", "\r\n" if old and b"\r\n" in old else "\n").encode()
        if len(content) > EDITABLE_BYTES:
            raise TooLargeError(f"The editor takes files of up to {EDITABLE_BYTES // MB} MB.")
        return [Entry(path, "file", len(content), _is_executable(base, path), lambda: io.BytesIO(content))], []

    origin = f"{'deleting' if text is None else 'editing'} {path}"
    return _change(Deployment(project=project, author=author, origin=origin, is_strict=is_strict), plan, by_editor=True)


def _is_executable(base: Deployment | None, path: str) -> bool:
    if base and os.path.isfile(file := trees.fetch(base.archive, base.digest) / path):
        return bool(file.stat().st_mode & 0o100)
    return path.endswith(".sh")


def files_add(*, project: Project, author: User, uploads: Sequence[UploadedFile[Any]]) -> Deployment:
    """Each replaces the project's one file of that name, or else goes into the DAG folder or beside it."""

    def plan(base: Deployment | None) -> tuple[list[Entry], list[str]]:
        dags, present, entries = (
            Path(base.dags_folder if base else project.dags_folder or "dags"),
            paths_of(base) if base else [],
            [],
        )
        for upload in uploads:
            name = checked_path(upload.name or "")
            path = str((dags.parent if name in _BESIDE_THE_DAGS else dags) / name)
            if path not in present and len(namesakes := [each for each in present if Path(each).name == name]) > 1:
                raise InvalidError(f"The project has both {namesakes[0]} and {namesakes[1]}. Upload its whole folder.")
            path = path if path in present or not namesakes else namesakes[0]
            entries.append(
                Entry(path, "file", upload.size or 0, _is_executable(base, path), functools.partial(_rewound, upload))
            )
        return entries, []

    origin = ", ".join(upload.name or "" for upload in uploads[:3]) + ", …" * (len(uploads) > 3)
    return _change(Deployment(project=project, author=author, origin=origin), plan, by_editor=False)


def _rewound(upload: UploadedFile[Any]) -> AbstractContextManager[Any]:
    upload.seek(0)
    return nullcontext(upload)
