"""Suspending, and deleting after a grace period. Until that ends a project is only halted: nothing of it runs."""

from __future__ import annotations

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django_scopes import scope

from apps.accounts.models import Organization
from apps.alerts.models import Rule
from apps.dags.models import Dag
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.projects.models import Project
from apps.vault.services import sandboxes_renew
from dagyard.errors import ConflictError, InvalidError


@transaction.atomic
def follow_organization(organization: Organization, *, new_walls: bool = False) -> None:
    """Bring its projects in line with it, after any change to its terms or to what is being deleted."""
    organization, now = organization.lock(), timezone.now()
    for project in organization.projects.select_related("parent").order_by("pk"):
        is_halted = bool(organization.is_suspended or organization.expires_at or (project.parent or project).expires_at)
        with scope(project=project):
            if is_halted != project.is_halted:
                Project.objects.filter(pk=project.pk).update(is_halted=is_halted)
            if project.is_halted and not is_halted:
                Dag.objects.update(check_at=now)
                Job.objects.filter(due_at__gt=now).update(due_at=now)
                Rule.objects.filter(check_at__gt=now).exclude(event=Rule.Event.NO_SUCCESS).update(check_at=now)
            if new_walls:
                sandboxes_renew(project)
    wake("check_leases")
    wake("tick")
    wake("dispatch")


def _confirm(thing: Organization | Project, typed: str) -> timedelta:
    if typed.strip() != thing.slug:
        raise InvalidError(f"Nothing was deleted. To confirm, type the name: {thing.slug}")
    return timedelta(days=settings.DELETION_DAYS)


def _remove_after(project: Project, grace: timedelta) -> None:
    job_request(project_id=project.pk, kind=Job.Kind.REMOVE, subject=project.pk, after_seconds=grace.total_seconds())


@transaction.atomic
def project_delete(project: Project, *, typed: str) -> None:
    grace = _confirm(project, typed)
    if project.is_preview:
        raise ConflictError("A preview is removed on its project's Previews page.")
    project.organization.lock()
    Project.objects.filter(pk=project.pk).update(expires_at=timezone.now() + grace)
    _remove_after(project, grace)
    follow_organization(project.organization)


@transaction.atomic
def project_restore(project: Project) -> None:
    project.organization.lock()
    if not Project.objects.filter(pk=project.pk, expires_at__gt=timezone.now()).update(expires_at=None):
        raise ConflictError(f"It is too late to restore {project}.")
    follow_organization(project.organization)


@transaction.atomic
def organization_delete(organization: Organization, *, typed: str) -> None:
    grace = _confirm(organization, typed)
    Organization.objects.filter(pk=organization.pk, expires_at=None).update(expires_at=timezone.now() + grace)
    follow_organization(organization)


@transaction.atomic
def organization_restore(organization: Organization) -> None:
    if not Organization.objects.filter(~Q(expires_at__lte=timezone.now()), pk=organization.pk).update(expires_at=None):
        raise ConflictError(f"It is too late to restore {organization}.")
    follow_organization(organization)


def delete_due_organizations() -> None:
    """Each one's projects go first, by their own jobs."""
    for organization in Organization.objects.filter(expires_at__lte=timezone.now()):
        with transaction.atomic():
            if not organization.projects.exists():
                organization.delete()
                continue
            for project in Project.objects.filter(organization=organization.pk, parent=None).exclude(
                expires_at__lte=timezone.now()
            ):
                Project.objects.filter(pk=project.pk).update(expires_at=timezone.now())
                _remove_after(project, timedelta())
