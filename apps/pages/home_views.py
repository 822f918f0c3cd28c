from __future__ import annotations

from datetime import timedelta

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.alerts.models import SlaMiss
from apps.dags.models import Dag
from apps.deployments.models import DagFile, Deployment
from apps.deployments.services import active_deployment
from apps.pages import links
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.models import ACTIVE_RUN_STATES, DagRun, InputRequest
from apps.runs.selectors import failing_runs, first_failures
from dagyard import health

_SHOWN = 8


@project_page
def home(request: HttpRequest, project: Project) -> HttpResponse:
    now, runs, failing = timezone.now(), DagRun.objects.select_related("dag").order_by("-pk"), failing_runs(project)
    failures, rows = first_failures(failing[:_SHOWN]), []
    for run in runs.filter(pk__in=failing[:_SHOWN]):
        here, task = links.run_url(project, run.dag.dag_id, run.run_id), failures.get(run.pk)
        rows.append((run, task, links.task_url(here, task.task_id, task.map_index) if task else here))
    active, dags = runs.filter(state__in=ACTIVE_RUN_STATES), Dag.objects.filter(is_active=True)
    scheduled = dags.filter(is_paused=False).exclude(next_run_after=None).order_by("next_run_after")
    asking = InputRequest.objects.filter(instance__state="awaiting_input", instance__project=project)
    deployment, is_new = active_deployment(), not runs.filter(state="success").exists()
    return show(
        request,
        "projects/home.html",
        "status",
        failing=rows,
        more_failing=len(failing) - len(rows),
        late=SlaMiss.objects.filter(run__state__in=ACTIVE_RUN_STATES)
        .select_related("run__dag")
        .order_by("-pk")[:_SHOWN],
        behind=scheduled.filter(next_run_after__lt=now - timedelta(minutes=1))[:_SHOWN],
        asking=asking.select_related("instance__run__dag").order_by("created_at")[:_SHOWN],
        running=active[:_SHOWN],
        more_running=max(0, active.count() - _SHOWN),
        coming=scheduled.filter(next_run_after__gte=now)[:_SHOWN],
        deployment=deployment,
        broken=deployment.broken_files().count() if deployment else 0,
        building=Deployment.objects.filter(status=Deployment.Status.BUILDING).exists(),
        is_new=is_new,
        dags=dags.order_by("dag_id")[:_SHOWN] if is_new else (),
        no_network=any(worker.no_network for worker in health.workers_if_known()),
    )


@project_page
def error_list(request: HttpRequest, project: Project) -> HttpResponse:
    deployment = active_deployment()
    files = deployment.broken_files() if deployment else DagFile.objects.none()
    return show(request, "deployments/errors.html", page=Paginator(files, 50).get_page(request.GET.get("page")))
