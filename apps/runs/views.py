from __future__ import annotations

import json
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from apps.dags.selectors import dag_get, version_get
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs import claims
from apps.runs.logs import Log
from apps.runs.models import TaskInstance
from apps.runs.selectors import instance_get, run_get
from apps.runs.services import run_trigger
from dagyard.api import load_json
from dagyard.errors import InvalidError
from dagyard_core.states import FINISHED

LOG_ON_A_PAGE = 200_000


def _number(request: HttpRequest, name: str, default: int) -> int:
    try:
        return int(request.GET.get(name, default))
    except ValueError:
        raise Http404(f"{name} is not a number.") from None


def _conf(text: str) -> dict[str, Any]:
    conf = load_json(text.strip() or "{}", "The conf")
    if not isinstance(conf, dict):
        raise InvalidError('The conf must be a JSON object, such as {"day": "monday"}.')
    return conf


@require_POST
@project_page
def trigger(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    try:
        conf = _conf(request.POST.get("conf", ""))
        run = run_trigger(dag=dag_get(project, dag_id), logical_date=timezone.now(), conf=conf)
    except InvalidError as error:
        messages.error(request, str(error))
        return redirect(project.url("dag", dag_id))
    return redirect(project.url("run", dag_id, run.run_id))


@project_page
def run_page(request: HttpRequest, project: Project, dag_id: str, run_id: str) -> HttpResponse:
    run = run_get(project, dag_id, run_id)
    # Instances are created in the order of the graph.
    page = Paginator(run.instances.order_by("pk"), 200).get_page(request.GET.get("page"))
    reasons = claims.obstacles(run) if run.is_active else {}
    return show(
        request,
        "runs/run.html",
        "status",
        dag=run.dag,
        run=run,
        conf=json.dumps(run.conf, indent=2) if run.conf else "",
        version=version_get(run.version_id),
        callbacks=run.callbacks.select_related("instance").order_by("-pk")[:20],
        page=page,
        rows=[(instance, reasons.get(instance.lane) if instance.state == "scheduled" else None) for instance in page],
    )


def named_instance(request: HttpRequest, project: Project, dag_id: str, run_id: str, task_id: str) -> TaskInstance:
    return instance_get(run_get(project, dag_id, run_id), task_id, _number(request, "map_index", -1))


@project_page
def task_page(request: HttpRequest, project: Project, **names: str) -> HttpResponse:
    instance = named_instance(request, project, **names)
    number = _number(request, "try", max(1, instance.try_number))
    log, position = Log(instance, number), max(0, _number(request, "position", 0))
    start = max(position, log.size() - LOG_ON_A_PAGE)
    text = log.read(start, LOG_ON_A_PAGE)
    latest = number >= instance.try_number
    if "HX-Request" in request.headers and not latest:
        return HttpResponse(headers={"HX-Refresh": "true"})  # Follow the task to its next try.
    return show(
        request,
        "runs/task.html",
        "more",
        dag=instance.run.dag,
        run=instance.run,
        instance=instance,
        number=number,
        numbers=range(1, instance.try_number + 1),
        attempt=instance if latest else instance.tries.filter(number=number).first(),
        # Any other scheme could run a script.
        links=[link for link in (instance.links or {}).items() if str(link[1]).startswith(("https://", "http://"))],
        text=text,
        left_out=start - position,
        position=start + len(text),
        live=latest and (instance.lease is not None or (instance.state not in FINISHED and instance.run.is_active)),
    )


@project_page
def log_download(request: HttpRequest, project: Project, **names: str) -> StreamingHttpResponse:
    instance = named_instance(request, project, **names)
    number = _number(request, "try", instance.try_number)
    response = StreamingHttpResponse(Log(instance, number).pieces(), content_type="text/plain; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{instance}.{number}.log") or ""
    return response
