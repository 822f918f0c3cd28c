from __future__ import annotations

import json
from collections.abc import Collection
from typing import Any, TypeVar

from django.db import transaction

from apps.deployments.services import files_reparse
from apps.projects import keys
from apps.projects.models import Project
from apps.vault.models import Connection, EnvironmentVariable, Secret, SecretFile, Variable
from dagyard.errors import ConflictError, InvalidError, TooLargeError
from dagyard_core import limits

ENVIRONMENT = "environment"  # Among what a file read: every file counts as reading all of it.
S = TypeVar("S", bound=Secret)


def reference(model: type[Secret], key: str) -> str:
    """How a file's list of what it read names a secret."""
    return f"{model.kind}:{key}"


def revisions(project: Project, references: Collection[str]) -> dict[str, int]:
    found = {ENVIRONMENT: project.lock().environment_revision}
    for model in (Variable, Connection) if set(references) - {ENVIRONMENT} else ():
        names = [each.partition(":")[2] for each in references if each.startswith(model.kind)]
        for key, revision in model.objects.filter(key__in=names).values_list("key", "revision"):
            found[reference(model, key)] = revision
    return found


def check_key(model: type[Secret], key: str) -> None:
    if not 0 < len(key) <= limits.ID_LENGTH or "\0" in key:
        raise InvalidError(f"The name of a {model.__name__} must have 1 to {limits.ID_LENGTH} characters, and no NUL.")


def sealed(project: Project, plain: bytes) -> str:
    return keys.unwrap(project.wrapped_key).encrypt(plain).decode()


@transaction.atomic
def secret_save(
    model: type[S],
    *,
    project: Project,
    key: str,
    value: Any,
    description: str | None = None,
    replace: bool = True,
    reparse_after: float = 0,
    is_secret: bool = False,
) -> S:
    """A description of None keeps the one that is there. A Variable that has been marked as secret stays so."""
    check_key(model, key)
    plain = json.dumps(value).encode()
    if len(plain) > limits.SECRET_BYTES:
        raise TooLargeError(f"The {model.__name__} {key} is over {limits.SECRET_BYTES // limits.MB} MB.")
    locked = project.lock()
    secret = model.objects.filter(key=key).first() or model(project=project, key=key)
    if secret.pk and not replace:
        raise ConflictError(f"The {model.__name__} {key} already exists.")
    if is_marked := isinstance(secret, Variable) and is_secret and not secret.is_secret:
        vars(secret)["is_secret"] = True
    if not secret.pk or is_marked or secret.reveal(locked.wrapped_key) != value:
        secret.sealed = sealed(locked, plain)
        secret.revision = _note_change(locked, model, key, reparse_after)
    if description is not None:
        secret.description = description.replace("\0", "")
    secret.save()
    return secret


@transaction.atomic
def secret_delete(model: type[Secret], *, project: Project, key: str, reparse_after: float = 0) -> bool:
    locked = project.lock()
    deleted, _ = model.objects.filter(key=key).delete()
    if deleted:
        _note_change(locked, model, key, reparse_after)
    return bool(deleted)


@transaction.atomic
def sandboxes_renew(project: Project) -> None:
    """Tasks that start from now on get new ones, and files that failed in the old are tried again."""
    _note_change(project.lock(), EnvironmentVariable, "", 0)


def _note_change(locked: Project, model: type[Secret], key: str, reparse_after: float) -> int:
    locked.vault_revision += 1
    if is_set_at_start := model in (EnvironmentVariable, SecretFile):
        locked.environment_revision = locked.vault_revision
    locked.save(update_fields=["vault_revision", "environment_revision"])
    changed = ENVIRONMENT if is_set_at_start else reference(model, key)
    files_reparse(project=locked, having_read=changed, after_seconds=reparse_after)
    return locked.vault_revision
