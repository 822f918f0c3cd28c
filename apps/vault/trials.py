"""Testing a Connection, which happens in the project's sandbox and so under its egress rule."""

from __future__ import annotations

import json
from uuid import uuid4

from apps.deployments.services import active_deployment
from apps.jobs.errands import errand_run
from apps.projects.models import Project
from apps.vault.editing import Json, connection_value
from apps.vault.models import Connection
from apps.vault.services import check_key, sealed
from dagyard.errors import InvalidError, ThrottledError


def connection_try(project: Project, key: str) -> tuple[bool, str]:
    """Whether it worked, and what it said."""
    if not active_deployment():
        return False, "A test runs with the project's packages, so deploy something first."
    try:
        return errand_run(project, "test_connection", tuple[bool, str], conn_id=key)
    except ThrottledError:
        raise
    except InvalidError as error:
        return False, str(error)


def unsaved_connection_try(project: Project, fields: Json) -> tuple[bool, str]:
    """Hooks find a Connection by its id, so it is stored under one of its own for as long as the test lasts."""
    check_key(Connection, fields["connection_id"])
    stored = Connection.objects.filter(key=fields["connection_id"]).first()
    value = connection_value(
        dict.fromkeys(Connection.FIELDS) | fields, stored.reveal(project.wrapped_key) if stored else None
    )
    draft = Connection(project=project, key=f"being_tested_{uuid4().hex}", revision=project.vault_revision)
    draft.sealed = sealed(project, json.dumps(value).encode())
    draft.save()
    try:
        return connection_try(project, draft.key)
    finally:
        draft.delete()
