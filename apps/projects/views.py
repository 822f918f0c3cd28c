from __future__ import annotations

from typing import Any

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.accounts.views import signed_in
from apps.deployments import layout, trees
from apps.deployments.services import newest_deployment, reading_change
from apps.projects.access import organization_get, organizations_of, project_page, show
from apps.projects.models import Dialect, Project
from apps.projects.services import project_create
from dagyard.errors import InvalidError


def _chosen_dialect(request: HttpRequest) -> int | None:
    return {str(value): value for value in Dialect.values}.get(request.POST.get("dialect", ""))


@login_required
def project_list(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        organization = organization_get(signed_in(request), request.POST.get("organization", "").replace("\0", ""))
        slug = request.POST.get("slug", "").strip()
        try:
            project = project_create(
                organization=organization, slug=slug, dialect=_chosen_dialect(request), creator=signed_in(request)
            )
            return redirect(project.url("dags"))
        except InvalidError as error:
            messages.error(request, str(error))
    organizations = organizations_of(signed_in(request)).prefetch_related(
        Prefetch("projects", Project.objects.filter(parent=None))
    )
    return render(request, "projects/list.html", {"organizations": organizations, "dialects": Dialect})


@project_page
def settings_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            changes: dict[str, Any] = {
                "dialect": _chosen_dialect(request),
                "dags_folder": request.POST.get("dags_folder"),
            }
            deployment = reading_change(project=project, author=signed_in(request), **changes)
            messages.success(request, "The setting is saved.")
            return redirect(project.url("deployment", deployment.number) if deployment else request.path)
        except InvalidError as error:
            messages.error(request, str(error))
    newest = newest_deployment()
    folders = layout.dags_folders(trees.fetch(newest.archive, newest.digest)) if newest and newest.digest else []
    return show(request, "projects/settings.html", dialects=Dialect, newest=newest, folders=[*folders[:50], "."])
