"""What an organization's terms mean for a sandbox, or for a call that the server makes on its behalf."""

from __future__ import annotations

from django.conf import settings

from apps.accounts.models import Organization
from apps.projects.models import Project
from dagyard import db
from dagyard_core.limits import MB
from dagyard_sandbox.network import Egress
from dagyard_sandbox.ration import Ration


def walls_of(project: Project) -> tuple[Egress, Ration]:
    """As they are now, however old `project` is."""
    found = db.first(Organization, _TERMS, project=project.pk)
    assert found
    own, task_memory = Egress.parse(found.egress_allow), vars(found)["task_memory_mb"] or settings.TASK_MEMORY_MB
    egress = Egress(settings.EGRESS.networks + own.networks, settings.EGRESS.services + own.services)
    memory, storage = found.quota("memory_mb") * MB, found.quota("storage_mb") * MB
    return egress, Ration(found.pk, project.pk, min(task_memory * MB, memory), memory, storage, settings.CGROUPS)


def egress_of(project: Project) -> Egress:
    return walls_of(project)[0]


_TERMS = """
SELECT o.*, p.task_memory_mb FROM accounts_organization o JOIN projects_project p ON p.organization_id = o.id
WHERE p.id = %(project)s
"""
