from __future__ import annotations

import json
from collections import defaultdict
from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, F, Min, QuerySet, Window
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.safestring import SafeString

from apps.dags.selectors import version_get
from apps.pages import charts, links, reasons
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.models import DagRun, TaskInstance, TaskTry
from apps.runs.selectors import first_failures, run_get

_ON_A_PAGE = 100
NOTE_LENGTH = 1000


def note_in(request: HttpRequest) -> str | None:
    return request.POST.get("note", "").replace("\0", "").replace("\r\n", "\n").strip()[:NOTE_LENGTH] or None


def _chosen(request: HttpRequest, run: DagRun) -> QuerySet[TaskInstance]:
    instances = run.instances.defer("rendered", "deferral")
    if task_id := request.GET.get("task"):
        instances = instances.filter(task_id=task_id)
    if state := request.GET.get("state"):
        instances = instances.filter(state=None if state == "waiting" else state)
    return instances


def _about(project: Project, run: DagRun) -> dict[str, Any]:
    return {
        "dag": run.dag,
        "run": run,
        "version": version_get(run.version_id),
        "here": links.run_url(project, run.dag.dag_id, run.run_id),
    }


@project_page
def run_page(request: HttpRequest, project: Project, dag_id: str, run_id: str) -> HttpResponse:
    run = run_get(project, dag_id, run_id)
    if request.method == "POST":
        DagRun.objects.filter(pk=run.pk).update(note=note_in(request))
        return redirect(request.path)
    # Each task's first instance is created in the order of the graph.
    ordered = _chosen(request, run).order_by(Window(Min("pk"), partition_by="task_id"), "map_index")
    page = Paginator(ordered, _ON_A_PAGE).get_page(request.GET.get("page"))
    about, instances, failure = _about(project, run), list(page), first_failures([run.pk]).get(run.pk)
    urls = [links.task_url(about["here"], each.task_id, each.map_index) for each in instances]
    counts = run.instances.values_list("state").annotate(count=Count("*")).order_by("state")
    return show(
        request,
        "runs/run.html",
        "status",
        **about,
        reason=reasons.of_run(project, run),
        failure=failure,
        failure_url=failure and links.task_url(about["here"], failure.task_id, failure.map_index),
        counts=[(state or "waiting", count) for state, count in counts],
        conf=json.dumps(run.conf, indent=2, ensure_ascii=False) if run.conf else "",
        callbacks=run.callbacks.select_related("instance").order_by("-pk")[:20],
        page=page,
        rows=list(zip(instances, urls, reasons.of_instances(project, run, instances), strict=True)),
    )


@project_page
def timeline_page(request: HttpRequest, project: Project, dag_id: str, run_id: str) -> HttpResponse:
    about = _about(project, run := run_get(project, dag_id, run_id))
    begun = _chosen(request, run).exclude(started_at=None)
    page = Paginator(begun.order_by(F("first_started_at").asc(nulls_first=True), "pk"), _ON_A_PAGE).get_page(
        request.GET.get("page")
    )
    start, seconds, earlier = run.started_at or run.queued_at, max(charts.seconds_of(run), 0.001), defaultdict(list)
    retried = [each for each in page if each.try_number > 1]
    for record in TaskTry.objects.filter(
        instance__in=retried, number__lt=F("instance__try_number"), started_at__gte=start
    ).defer("rendered"):
        earlier[record.instance_id].append(record)
    rows = []
    for each in page:
        tries = [*earlier[each.pk], each] if each.started_at and each.started_at >= start - timedelta(seconds=1) else []
        bars = SafeString("".join(charts.stretch(one, start, seconds) for one in tries))
        rows.append((each, links.task_url(about["here"], each.task_id, each.map_index), bars))
    return show(request, "runs/timeline.html", "timeline", **about, rows=rows, page=page, marks=[seconds / 2, seconds])
