from __future__ import annotations

import re

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models.functions import Now
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from apps.accounts.views import signed_in
from apps.dags.models import DagVersion
from apps.deployments import diffs, edits, missing, services, trees
from apps.deployments.models import Deployment
from apps.environments.services import suggestions
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard.errors import InvalidError

_ARCHIVE = re.compile(r".*\.(zip|tar|tgz|tbz2?|txz|tar\.\w+|rar|7z)", re.IGNORECASE)
_DIFFS_ON_THE_PAGE = 10
_ROWS = 500


def _deploy(request: HttpRequest, project: Project) -> Deployment:
    uploads, author = request.FILES.getlist("archive"), signed_in(request)
    if not uploads:
        raise InvalidError("No file came.")
    if not any(_ARCHIVE.fullmatch(upload.name or "") for upload in uploads):
        return edits.files_add(project=project, author=author, uploads=uploads)
    if len(uploads) > 1:
        raise InvalidError("An archive is the whole project, so it must come alone.")
    is_folder = bool(request.POST.get("folder"))
    return services.deployment_from_archive(project=project, upload=uploads[0], author=author, is_folder=is_folder)


@project_page
def deployment_list(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            return redirect(project.url("deployment", _deploy(request, project).number))
        except InvalidError as error:
            messages.error(request, f"{error} Nothing was deployed.")
            return redirect(request.path)
    deployments = Deployment.objects.select_related("author").order_by("-number")
    return show(request, "deployments/list.html", page=Paginator(deployments, 50).get_page(request.GET.get("page")))


def _diff(deployment: Deployment, base: Deployment | None, path: str) -> list[diffs.Line]:
    return diffs.diff(
        *(
            trees.read(each.archive, each.digest, path, diffs.MOST_BYTES) if each else None
            for each in (base, deployment)
        )
    )


def _act(request: HttpRequest, project: Project, deployment: Deployment) -> None:
    if "restore" in request.POST:
        services.deployment_restore(deployment)
    else:
        given = {name: text.replace("\r\n", "\n") for name, text in request.POST.dict().items() if text}
        missing.needs_fill(project=project, values=given)


@project_page
def deployment_page(request: HttpRequest, project: Project, number: int) -> HttpResponse:
    deployment = get_object_or_404(Deployment, number=number)
    if request.method == "POST":
        try:
            _act(request, project, deployment)
            return redirect(request.path)
        except InvalidError as error:
            messages.error(request, str(error))
    build, is_active = deployment.build(), deployment.status == Deployment.Status.ACTIVE
    is_busy = deployment.status == Deployment.Status.BUILDING
    is_busy |= is_active and deployment.broken_files().filter(reparse_at__lte=Now()).exists()
    changes = {} if is_busy else build.files_changed()
    versions = DagVersion.objects.filter(deployment=deployment).order_by("dag__dag_id")
    return show(
        request,
        "deployments/detail.html",
        "status",
        deployment=deployment,
        is_busy=is_busy,
        is_active=is_active,
        dag_changes=list((build.dag_changes or {}).items())[:_ROWS],
        dags=versions.values_list("dag__dag_id", "file").distinct(),
        build=build,
        locked=deployment.locked,
        pins=[f"{name}=={version}" for name, version in deployment.locked.versions().items()],
        suggestions=list(suggestions(project)) if deployment.status in ("active", "failed") else [],
        needs=[(need, request.POST.get(f"{need.kind}:{need.name}", "")) for need in missing.needs_of(deployment)]
        if is_active and not is_busy
        else [],
        change_count=len(changes),
        changes=[
            (path, change, _diff(deployment, build.base, path) if len(changes) <= _DIFFS_ON_THE_PAGE else None)
            for path, change in list(changes.items())[:_ROWS]
        ],
    )


@project_page
def diff_page(request: HttpRequest, project: Project, number: int) -> HttpResponse:
    deployment, path = get_object_or_404(Deployment, number=number), request.GET.get("path", "")
    if path not in (build := deployment.build()).files_changed():
        raise Http404("The deployment did not change that file.")
    return show(
        request, "deployments/diff.html", deployment=deployment, path=path, lines=_diff(deployment, build.base, path)
    )
