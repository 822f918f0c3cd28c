"""Reaching out to a project's own systems, from a sandbox that obeys the egress rule and trusts its certificates."""

from __future__ import annotations

from typing import Any, TypeVar

from django.conf import settings
from django.db import connection
from django_scopes import scope

from apps.environments.services import choices_of
from apps.environments.workshop import certificate_variables
from apps.projects.models import Project
from apps.projects.walls import walls_of
from dagyard.embedded import toolchain
from dagyard.errors import InvalidError
from dagyard_sandbox import chore
from dagyard_sandbox.errors import SandboxError

T = TypeVar("T")


def run(
    project: Project,
    module: str,
    reply: type[T],
    request: dict[str, Any],
    programs: tuple[str, ...] = (),
    **options: Any,
) -> T:
    """Raises InvalidError, with the reason."""
    if settings.NO_NETWORK:
        raise InvalidError("Sandboxes have no network on this machine.")
    with scope(project=project):
        variables = certificate_variables(choices_of(project).certificates)
    egress, ration = walls_of(project)
    connection.close()
    try:
        tools = toolchain.ensure(programs=programs, say=lambda text: None)
        return chore.run(tools, module, reply, request, variables=variables, egress=egress, ration=ration, **options)
    except toolchain.FetchError as error:
        raise InvalidError(f"{' and '.join(programs)} could not be fetched from conda-forge: {error.cause}") from None
    except SandboxError as error:
        raise InvalidError(f"The fetch failed: {error}.".replace("\0", "")) from None
