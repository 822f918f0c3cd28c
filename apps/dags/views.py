from __future__ import annotations

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_get
from apps.dags.services import dag_set_paused
from apps.deployments import trees
from apps.deployments.models import Deployment
from apps.deployments.services import active_deployment
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.models import DagRun
from apps.runs.selectors import recent_runs

CODE_ON_A_PAGE = 1_000_000


@project_page
def dag_list(request: HttpRequest, project: Project) -> HttpResponse:
    retired = "retired" in request.GET
    dags = Dag.objects.filter(is_active=not retired).order_by("dag_id")
    page = Paginator(dags, 100).get_page(request.GET.get("page"))
    recent = recent_runs(project, [dag.pk for dag in page])
    return show(
        request,
        "dags/list.html",
        "table",
        page=page,
        rows=[(dag, recent.get(dag.pk, [])) for dag in page],
        retired=retired,
        any_retired=Dag.objects.filter(is_active=False).exists(),
        deployment=active_deployment(),
        building=Deployment.objects.filter(status=Deployment.Status.BUILDING).exists(),
        no_network=settings.NO_NETWORK,
    )


@project_page
def dag_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag = dag_get(project, dag_id)
    page = Paginator(DagRun.objects.filter(dag=dag).order_by("-pk"), 50).get_page(request.GET.get("page"))
    return show(request, "dags/detail.html", "runs", dag=dag, version=current_version(dag), page=page)


@project_page
def code_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    version = current_version(dag := dag_get(project, dag_id))
    source = trees.read(version.deployment.archive, version.deployment.digest, version.file, CODE_ON_A_PAGE)
    if source is None:
        raise Http404(f"{version.file} is not in the deployment.")
    text, is_cut = source.decode("utf-8-sig", "replace"), len(source) == CODE_ON_A_PAGE
    return show(request, "dags/code.html", dag=dag, version=version, source=text, is_cut=is_cut)


@require_POST
@project_page
def pause(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag = dag_set_paused(dag=dag_get(project, dag_id), paused=request.POST.get("paused") == "true")
    if "HX-Request" in request.headers:
        return show(request, "dags/pause.html", dag=dag)
    return redirect(project.url("dag", dag_id))
