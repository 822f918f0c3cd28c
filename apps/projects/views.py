from __future__ import annotations

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.accounts.models import Organization
from apps.accounts.services import may_found
from apps.accounts.standing import Standing
from apps.accounts.views import signed_in
from apps.deployments import layout, trees
from apps.deployments.services import newest_deployment, reading_change
from apps.projects.access import organization_page, project_page, show
from apps.projects.halting import project_delete
from apps.projects.models import Dialect, Project
from apps.projects.selectors import projects_of
from apps.projects.services import project_create, task_memory_set
from apps.runs.retention import retention_set
from dagyard.errors import InvalidError
from dagyard.forms import cleaned


def _chosen_dialect(request: HttpRequest) -> int | None:
    return {str(value): value for value in Dialect.values}.get(request.POST.get("dialect", ""))


@login_required
def project_list(request: HttpRequest) -> HttpResponse:
    user = signed_in(request)
    roles = dict(user.memberships.filter(project=None).values_list("organization", "role"))
    projects = list(projects_of(user))
    rows = [
        (
            each,
            [one for one in projects if one.organization_id == each.pk],
            Standing(user, each, None, roles.get(each.pk)).can,
        )
        for each in Organization.objects.filter(memberships__user=user).distinct().order_by("slug")
    ]
    return render(request, "projects/list.html", {"rows": rows, "dialects": Dialect, "may_found": may_found(user)})


@require_POST
@organization_page
def project_new(request: HttpRequest, organization: Organization) -> HttpResponse:
    slug, creator = request.POST.get("slug", "").strip(), signed_in(request)
    try:
        project = project_create(
            organization=organization, slug=slug, dialect=_chosen_dialect(request), creator=creator
        )
    except InvalidError as error:
        messages.error(request, str(error))
        return redirect("projects")
    return redirect(project.url("home"))


@require_POST
@project_page
def delete(request: HttpRequest, project: Project) -> HttpResponse:
    try:
        project_delete(project, typed=request.POST.get("name", ""))
    except InvalidError as error:
        messages.error(request, str(error))
        return redirect(project.url("project_settings"))
    messages.success(
        request, f"{project} has stopped. Its organization's admins can restore it for {settings.DELETION_DAYS} days."
    )
    return redirect("projects")


class MemoryForm(forms.Form):
    task_memory_mb = forms.IntegerField(label="A task’s memory", required=False)


class RetentionForm(forms.Form):
    retention_days = forms.IntegerField(label="Days of history", required=False)


@require_POST
@project_page
def retention(request: HttpRequest, project: Project) -> HttpResponse:
    try:
        retention_set(project=project, days=(days := cleaned(RetentionForm(request.POST))["retention_days"]))
        messages.success(request, f"In an hour, runs older than {days} days begin to go." if days else "All is kept.")
    except InvalidError as error:
        messages.error(request, str(error))
    return redirect(project.url("project_settings"))


@project_page
def settings_page(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            if "task_memory_mb" in request.POST:
                task_memory_set(project=project, megabytes=cleaned(MemoryForm(request.POST))["task_memory_mb"])
                messages.success(request, "The setting is saved.")
                return redirect(request.path)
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
    return show(
        request,
        "projects/settings.html",
        dialects=Dialect,
        newest=newest,
        folders=[*folders[:50], "."],
        memory={"default": settings.TASK_MEMORY_MB, "quota": project.organization.quota("memory_mb")},
        days=settings.DELETION_DAYS,
    )
