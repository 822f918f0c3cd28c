"""Files that are kept encrypted, and appear in the sandbox at a path of their own."""

from __future__ import annotations

import base64
import posixpath

from django.db import transaction

from apps.projects.models import Project
from apps.vault.models import SecretFile
from apps.vault.services import secret_save
from dagyard.errors import ConflictError, InvalidError, TooLargeError
from dagyard_core import sandbox_paths
from dagyard_core.limits import MB
from dagyard_sandbox.jail import is_taken

MOST_FILES, MOST_BYTES = 50, MB


def full_path(typed: str) -> str:
    """One that is relative starts at the working folder."""
    typed = typed.strip().replace("\\", "/")
    if not typed or typed.endswith("/") or not typed.isprintable() or len(typed.encode()) > 200:
        raise InvalidError("Give the file's whole path, of up to 200 bytes, such as /opt/airflow/keys/gcp.json.")
    path = posixpath.join(sandbox_paths.HOME, "/home/airflow" + typed[1:] if typed.startswith("~/") else typed)
    path = "/" + posixpath.normpath(path).lstrip("/")
    return (
        sandbox_paths.HOME + path.removeprefix("/usr/local/airflow") if path.startswith("/usr/local/airflow/") else path
    )


@transaction.atomic
def file_save(*, project: Project, path: str, content: bytes) -> SecretFile:
    if len(content) > MOST_BYTES:
        raise TooLargeError(f"A secret file may have {MOST_BYTES // MB} MB.")
    if is_taken(path := full_path(path)) or path in ("/", f"{sandbox_paths.HOME}/dags"):
        raise InvalidError(
            f"Every sandbox has its own files at {path}. Choose another path, such as /run/secrets/NAME."
        )
    project.lock()
    others = list(SecretFile.objects.exclude(key=path).values_list("key", flat=True))
    if clashes := [each for each in others if each.startswith(f"{path}/") or path.startswith(f"{each}/")]:
        raise ConflictError(f"{path} and {clashes[0]} cannot both be files.")
    if len(others) >= MOST_FILES:
        raise ConflictError(f"A project may have {MOST_FILES} secret files.")
    return secret_save(SecretFile, project=project, key=path, value=base64.b64encode(content).decode())


def contents(project: Project) -> dict[str, str]:
    return {row.key: row.reveal(project.wrapped_key) for row in SecretFile.objects.order_by("key")}
