"""A preview is a project that ends by itself, runs nothing on a schedule, and has only the secrets that were chosen."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.utils import timezone
from django_scopes import scope

from apps.accounts.models import User
from apps.accounts.services import save_named
from apps.deployments.models import Deployment
from apps.deployments.services import active_deployment
from apps.environments import services as environments
from apps.environments.models import Environment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from apps.projects import keys
from apps.projects.models import Project
from apps.repositories import services as repositories
from apps.repositories.models import Repository
from apps.runs.models import Pool
from apps.vault.models import Connection, EnvironmentVariable, Secret, Variable
from apps.vault.services import secret_delete, secret_save
from dagyard.errors import ConflictError, InvalidError

MOST_PREVIEWS = 20
DEFAULT_HOURS, MOST_HOURS = 72, 24 * 90
SHARED: dict[str, type[Secret]] = {"variables": Variable, "connections": Connection, "environment": EnvironmentVariable}


def previews_of(project: Project) -> QuerySet[Project]:
    return project.previews.filter(expires_at__gt=timezone.now()).order_by("slug")


def name_of(preview: Project) -> str:
    assert preview.parent
    return preview.slug.removeprefix(f"{preview.parent.slug}--")


def preview_get(project: Project, name: str) -> Project:
    if not (preview := previews_of(project).filter(slug=f"{project.slug}--{name}").first()):
        raise Http404(f"The project has no preview {name}.")
    return preview


@transaction.atomic
def preview_set(
    *,
    project: Project,
    author: User,
    name: str,
    branch: str = "",
    hours: float | None = None,
    private_index: bool = False,
    **shared: Collection[str],
) -> tuple[Project, Deployment | None]:
    """Makes it, or gives one of that name a new end and fresh copies. `shared` has keys, by the names in SHARED."""
    parent = project.lock()
    if parent.is_preview:
        raise ConflictError("A preview cannot have previews.")
    if not (preview := previews_of(project).filter(slug=(slug := f"{project.slug}--{name}")).first()):
        if previews_of(project).count() >= MOST_PREVIEWS:
            raise ConflictError(f"A project may have {MOST_PREVIEWS} previews. Remove one first.")
        inherited = {
            each: getattr(parent, each) for each in ("dialect", "dags_folder", "organization", "task_memory_mb")
        }
        save_named(preview := Project(parent=project, slug=slug, **inherited), slug)
        _copy_setup(project, preview)
    end = timezone.now() + timedelta(hours=hours or DEFAULT_HOURS)
    preview.expires_at = end if hours else max(end, preview.expires_at or end)
    preview.save(update_fields=["expires_at"])
    job_request(
        project_id=preview.pk,
        kind=Job.Kind.REMOVE,
        subject=preview.pk,
        after_seconds=(end - timezone.now()).total_seconds(),
    )
    plain = (each.name for each in environments.variables_of(project) if not each.is_secret)
    settings = [name for name in plain if name.startswith("AIRFLOW__") and not name.startswith("AIRFLOW__SECRETS__")]
    _copy_secrets(EnvironmentVariable, settings, project, preview)
    for kind, chosen in shared.items():
        _copy_secrets(model := SHARED[kind], chosen, project, preview)
        with scope(project=preview):
            for key in set(model.objects.values_list("key", flat=True)) - {*chosen, *settings}:
                secret_delete(model, project=preview, key=key)
    choices = environments.choices_of(project)
    if choices.secrets and not private_index:
        choices = replace(choices, index_url="")
    if branch and not repositories.repository_of(project):
        raise ConflictError("To preview a branch, first connect the project to its repository.")
    with scope(project=preview):
        environments.choices_change(project=preview, author=author, **vars(choices))
        if not branch:
            return preview, None
        Repository.objects.all().delete()
        Repository.objects.create(project=preview, branch=repositories.checked_branch(branch))
        return preview, repositories.sync_now(project=preview, author=author)


def _copy_setup(project: Project, preview: Project) -> None:
    """Pools, and the versions of packages."""
    pools, active = list(Pool.objects.all()), active_deployment()
    environment = active and active.environment
    with scope(project=preview):
        for pool in pools:
            pool.pk, pool.project = None, preview
        Pool.objects.bulk_create(pools)
        if environment:
            sealed = keys.unwrap(preview.wrapped_key).encrypt(msgspec.json.encode(environment.locked)).decode()
            Environment.objects.create(project=preview, recipe=environment.recipe, sealed=sealed)


def _copy_secrets(model: type[Secret], chosen: Collection[str], project: Project, preview: Project) -> None:
    rows = list(model.objects.filter(key__in=chosen))
    if missing := set(chosen) - {row.key for row in rows}:
        raise InvalidError(f"The project has no {model.kind} {min(missing)}.")
    with scope(project=preview):
        for row in rows:
            secret_save(
                model,
                project=preview,
                key=row.key,
                value=row.reveal(project.wrapped_key),
                description=row.description,
                is_secret=getattr(row, "is_secret", False),
            )


@transaction.atomic
def preview_remove(preview: Project) -> None:
    """It is out of reach, and its name is free, at once. A job stops its runs and deletes it."""
    Project.objects.filter(pk=preview.pk).update(slug=f"{Project.REMOVED}{preview.pk}", expires_at=timezone.now())
    job_request(project_id=preview.pk, kind=Job.Kind.REMOVE, subject=preview.pk)
