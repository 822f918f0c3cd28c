from __future__ import annotations

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from apps.accounts.views import signed_in
from apps.dags.models import DagVersion
from apps.deployments import services
from apps.deployments.models import Deployment
from apps.environments.services import suggestions
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard.errors import InvalidError


@project_page
def deployment_list(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            upload = request.FILES.get("archive")
            deployment = services.deployment_from_upload(project=project, upload=upload, author=signed_in(request))
            return redirect(project.url("deployment", deployment.number))
        except InvalidError as error:
            messages.error(request, f"{error} Nothing was deployed.")
            return redirect(request.path)
    deployments = Deployment.objects.select_related("author").order_by("-number")
    return show(request, "deployments/list.html", page=Paginator(deployments, 50).get_page(request.GET.get("page")))


@project_page
def deployment_page(request: HttpRequest, project: Project, number: int) -> HttpResponse:
    deployment = get_object_or_404(Deployment, number=number)
    versions = DagVersion.objects.filter(deployment=deployment).order_by("dag__dag_id")
    dags = versions.values_list("dag__dag_id", "file").distinct()
    return show(
        request,
        "deployments/detail.html",
        "status",
        deployment=deployment,
        dags=dags,
        build=deployment.build(),
        locked=deployment.locked,
        pins=[f"{name}=={version}" for name, version in deployment.locked.versions().items()],
        suggestions=list(suggestions(project)) if deployment.status in ("active", "failed") else [],
    )
