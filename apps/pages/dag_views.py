from __future__ import annotations

import json
from collections import defaultdict
from datetime import UTC
from html import escape
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max, Min, Q
from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString

from apps.dags import outlook
from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version, dag_get, version_get
from apps.pages import charts, links, prose, reasons, states
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.models import ACTIVE_RUN_STATES, DagRun, TaskInstance
from apps.runs.selectors import failing_runs, recent_runs, run_get
from dagyard.errors import InvalidError

_CODE_ON_A_PAGE = 1_000_000
_RUNS_IN_A_GRID, _TASKS_IN_A_GRID, _RUNS_IN_A_TREND = 25, 100, 50
_SHOWING = {
    "": "All",
    "failing": "Failing",
    "running": "Running",
    "active": "Unpaused",
    "paused": "Paused",
    "retired": "Retired",
}


@project_page
def dag_list(request: HttpRequest, project: Project) -> HttpResponse:
    showing, tag = request.GET.get("show", ""), request.GET.get("tag", "")
    dags = Dag.objects.filter(is_active=showing != "retired").order_by("dag_id")
    tags = sorted({each for some in dags.order_by().values_list("tags", flat=True).distinct() for each in some})
    for word in request.GET.get("q", "").split()[:10]:
        dags = dags.filter(Q(dag_id__icontains=word) | Q(display_name__icontains=word) | Q(description__icontains=word))
    if tag:
        dags = dags.filter(tags__contains=json.dumps(tag))
    if showing in ("active", "paused"):
        dags = dags.filter(is_paused=showing == "paused")
    elif showing in ("failing", "running"):
        which = Q(pk__in=failing_runs(project)) if showing == "failing" else Q(state__in=ACTIVE_RUN_STATES)
        dags = dags.filter(pk__in=DagRun.objects.filter(which).values("dag"))
    page = Paginator(dags, 50).get_page(request.GET.get("page"))
    recent = recent_runs(project, [dag.pk for dag in page])

    def strip(dag: Dag) -> SafeString:
        runs = recent.get(dag.pk, ())
        return SafeString(
            "".join(
                states.cell(run.state, links.run_url(project, dag.dag_id, run.run_id), escape(run.run_id))
                for run in runs
            )
        )

    rows = [(dag, links.dag_url(project, dag.dag_id), strip(dag)) for dag in page]
    return show(
        request, "dags/list.html", "table", page=page, rows=rows, tags=tags, tag=tag, showing=showing, choices=_SHOWING
    )


def _grid(
    project: Project, dag: Dag, runs: list[DagRun], task_ids: list[str], *, with_former: bool
) -> list[dict[str, Any]]:
    """`with_former` adds tasks that those runs had and the DAG no longer has."""
    graph, found = current_version(dag).graph, defaultdict(list)
    instances = TaskInstance.objects.filter(run__in=runs).exclude(state="removed")
    if not with_former:
        instances = instances.filter(task_id__in=task_ids)
    elif len(task_ids) < len(graph.tasks):
        instances = instances.exclude(task_id__in=graph.tasks.keys() - task_ids)
    for run, task_id, state, count, index in instances.values_list("run", "task_id", "state").annotate(
        count=Count("*"), last=Max("map_index")
    ):
        found[task_id, run].append((state, count, index))
    former = sorted({task_id for task_id, _ in found}.difference(task_ids))[:_TASKS_IN_A_GRID]
    urls, rows = [links.run_url(project, dag.dag_id, run.run_id) for run in runs], []
    for task_id in (*task_ids, *former):
        cells, name = [], escape(task_id)
        to_one, to_all = links.task_url("", task_id), links.instances_url("", task_id)
        for run, url in zip(runs, urls, strict=True):
            if tally := found.get((task_id, run.pk)):
                is_mapped = any(index >= 0 for *_, index in tally)
                about = f"{name}, {sum(count for _, count, _ in tally)} instances" if is_mapped else name
                cells.append(
                    states.cell(
                        states.worst(state for state, *_ in tally), url + (to_all if is_mapped else to_one), about
                    )
                )
            else:
                cells.append('<span class="cell"></span>')
        rows.append({"name": task_id, "cells": SafeString("".join(cells)), "is_former": task_id not in graph.tasks})
    return rows


@project_page
def dag_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    version, before = current_version(dag := dag_get(project, dag_id)), request.GET.get("before", "")
    older = dag.runs.filter(pk__lt=int(before[:18])) if before.isdecimal() else dag.runs.all()
    runs = list(older.order_by("-pk")[: _RUNS_IN_A_GRID + 1])
    has_older, runs = len(runs) > _RUNS_IN_A_GRID, runs[:_RUNS_IN_A_GRID]
    page = Paginator(version.in_reading_order, _TASKS_IN_A_GRID).get_page(request.GET.get("page"))
    heads = (states.cell(run.state, links.run_url(project, dag_id, run.run_id), escape(run.run_id)) for run in runs)
    return show(
        request,
        "dags/detail.html",
        "grid",
        dag=dag,
        version=version,
        reason=reasons.of_dag(project, dag, version),
        runs=runs,
        heads=SafeString("".join(heads)),
        bars=charts.run_bars(runs),
        rows=_grid(project, dag, runs, list(page), with_former=not page.has_next()),
        older=runs[-1].pk if has_older else None,
        page=page,
    )


@project_page
def schedule_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag, slots, problem = dag_get(project, dag_id), [], None
    try:
        slots = outlook.coming(dag, 5) if dag.is_active else []
    except InvalidError as error:
        problem = error
    rows = [(slot, slot.interval.start.astimezone(UTC).date().isoformat()) for slot in slots]
    return show(request, "dags/schedule.html", dag=dag, version=current_version(dag), rows=rows, problem=problem)


@project_page
def trend_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag = dag_get(project, dag_id)
    runs = list(dag.runs.exclude(ended_at=None).exclude(started_at=None).order_by("-pk")[:_RUNS_IN_A_TREND])[::-1]
    page = Paginator(current_version(dag).in_reading_order, 30).get_page(request.GET.get("page"))
    spans = TaskInstance.objects.filter(run__in=runs, task_id__in=list(page), state__in=["success", "failed"])
    seconds: dict[str, dict[int, float]] = defaultdict(dict)
    for task_id, run, began, ended in spans.values_list("task_id", "run").annotate(Min("started_at"), Max("ended_at")):
        if began and ended:
            seconds[task_id][run] = (ended - began).total_seconds()
    tasks = [(task_id, charts.trend([seconds[task_id].get(run.pk) for run in runs])) for task_id in page]
    chart = charts.durations(runs, [links.run_url(project, dag_id, run.run_id) for run in runs])
    return show(request, "dags/trends.html", dag=dag, version=current_version(dag), chart=chart, tasks=tasks, page=page)


@project_page
def docs_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    version = current_version(dag := dag_get(project, dag_id))
    page = Paginator([task for task in version.spec.tasks if task.doc], 20).get_page(request.GET.get("page"))
    return show(request, "dags/docs.html", dag=dag, version=version, page=page)


@project_page
def code_page(request: HttpRequest, project: Project, dag_id: str, run_id: str | None = None) -> HttpResponse:
    dag, run = dag_get(project, dag_id), run_get(project, dag_id, run_id) if run_id else None
    version: Version = version_get(run.version_id) if run else current_version(dag)
    source = version.source(_CODE_ON_A_PAGE)
    context = {"source": prose.python(source), "is_cut": len(source.encode()) >= _CODE_ON_A_PAGE}
    base = "runs/base.html" if run else "dags/base.html"
    return show(request, "dags/code.html", base=base, dag=dag, run=run, version=version, **context)
