"""Runs, tasks and logs across a project's DAGs, newest first.

A page goes on from where the last one ended and looks at a bounded stretch, so a long history costs it nothing.
"""

from __future__ import annotations

import time
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.dags.models import Dag
from apps.pages import links, log_markup
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.logs import text_of
from apps.runs.models import ACTIVE_RUN_STATES, DagRun, LogChunk, TaskInstance
from dagyard_core.states import FINISHED, RunState, RunType, TaskState

_ON_A_PAGE, _RUNS_AT_ONCE, _LOGS_AT_ONCE, _SEARCH_SECONDS = 50, 500, 2000, 1


def _choice(label: str, values: Any) -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label,
        required=False,
        choices=[("", "Any"), *((each, each.replace("_", " ")) for each in map(str, values))],
    )


class _Filters(forms.Form):
    dag = forms.CharField(label="DAG", required=False)
    day = forms.DateField(label="Queued on", required=False, widget=forms.DateInput({"type": "date"}))

    def chosen(self) -> dict[str, Any]:
        self.is_valid()
        return dict.fromkeys(self.fields) | self.cleaned_data

    def runs(self) -> QuerySet[DagRun]:
        runs, chosen = DagRun.objects.order_by("-pk"), self.chosen()
        if chosen["dag"]:
            dags = Dag.objects.filter(dag_id=chosen["dag"]) or Dag.objects.filter(dag_id__icontains=chosen["dag"])
            runs = runs.filter(dag__in=[dag.pk for dag in dags])
        if chosen["day"] and 1 < chosen["day"].year < 9999:
            start = datetime.combine(chosen["day"], datetime.min.time(), timezone.get_current_timezone())
            runs = runs.filter(queued_at__gte=start, queued_at__lt=start + timedelta(days=1))
        return runs


class RunFilters(_Filters):
    state, kind = _choice("State", RunState), _choice("Type", RunType)


class TaskFilters(_Filters):
    task = forms.CharField(required=False)
    state = _choice("State", [state for state in TaskState if state != TaskState.QUEUED])
    pool = forms.CharField(required=False)


class LogFilters(_Filters):
    q = forms.CharField(label="Text", required=False, strip=False, max_length=200)
    task = forms.CharField(required=False)
    field_order = ["q", "dag", "task"]


def _cursor(request: HttpRequest) -> tuple[int, int]:
    """The run, and the instance in it, that all of this page comes before."""
    parts = request.GET.get("before", "").partition("-")[::2]
    run, instance = (int(part[:18]) if part.isdecimal() else 2**62 for part in parts)
    return run, instance


@project_page
def run_list(request: HttpRequest, project: Project) -> HttpResponse:
    form = RunFilters(request.GET)
    wanted = {
        column: form.chosen()[name]
        for name, column in (("state", "state"), ("kind", "run_type"))
        if form.chosen()[name]
    }
    runs = list(form.runs().filter(pk__lt=_cursor(request)[0], **wanted).prefetch_related("dag")[: _ON_A_PAGE + 1])
    rows = [(run, links.run_url(project, run.dag.dag_id, run.run_id)) for run in runs[:_ON_A_PAGE]]
    return show(
        request, "runs/list.html", "table", form=form, rows=rows, older=runs[-2].pk if len(runs) > _ON_A_PAGE else None
    )


def _instances(
    request: HttpRequest, form: _Filters, most: int, **wanted: Any
) -> tuple[QuerySet[TaskInstance], str | None]:
    """The next stretch, and the cursor at its end if there is more."""
    (run, instance), chosen, runs = _cursor(request), form.chosen(), form.runs()
    found = TaskInstance.objects.filter(Q(run__lt=run) | Q(pk__lt=instance), run__lte=run, **wanted).order_by(
        "-run_id", "-pk"
    )
    if chosen["task"]:
        found = found.filter(task_id__icontains=chosen["task"])
    if (state := wanted.get("state")) and state not in FINISHED:
        runs = runs.filter(state__in=ACTIVE_RUN_STATES)
    if state == "failed" and not (chosen["dag"] or chosen["day"]):  # Those have an index of their own.
        return found, None
    window = list(runs.filter(pk__lte=run).values_list("pk", flat=True)[:most])
    return found.filter(run__in=window), f"{window[-1]}-0" if len(window) == most else None


@project_page
def task_list(request: HttpRequest, project: Project) -> HttpResponse:
    form = TaskFilters(request.GET)
    wanted = {name: form.chosen()[name] for name in ("state", "pool") if form.chosen()[name]}
    found, older = _instances(request, form, _RUNS_AT_ONCE, **wanted)
    instances = list(found.defer("rendered", "deferral").prefetch_related("run__dag")[:_ON_A_PAGE])
    rows = [(each, _url_of(project, each)) for each in instances]
    older = f"{instances[-1].run_id}-{instances[-1].pk}" if len(instances) == _ON_A_PAGE else older
    return show(request, "runs/tasks.html", "table", form=form, rows=rows, older=older)


def _url_of(project: Project, instance: TaskInstance) -> str:
    here = links.run_url(project, instance.run.dag.dag_id, instance.run.run_id)
    return f"{links.task_url(here, instance.task_id)}?map_index={instance.map_index}"


@project_page
def log_search(request: HttpRequest, project: Project) -> HttpResponse:
    form, limit = LogFilters(request.GET), time.monotonic() + _SEARCH_SECONDS
    if not (words := form.chosen()["q"]):
        return show(request, "runs/logs.html", form=form)
    found, older = _instances(request, form, _RUNS_AT_ONCE, try_number__gt=0)
    runs = dict(found.values_list("pk", "run")[:_LOGS_AT_ONCE])
    hits: list[tuple[int, int, log_markup.Found]] = []
    older = "{1}-{0}".format(*next(reversed(runs.items()))) if len(runs) == _LOGS_AT_ONCE else older
    chunks = LogChunk.objects.filter(Q(text__icontains=words) | ~Q(file=""), instance__in=list(runs))
    chunks = chunks.order_by("-instance__run_id", "-instance_id", "-try_number", "end")
    for (pk, number), pieces in groupby(chunks.iterator(50), lambda chunk: (chunk.instance_id, chunk.try_number)):
        if hits and pk != hits[-1][0] and (len(hits) >= _ON_A_PAGE or time.monotonic() > limit):
            older = f"{runs[pk]}-{pk + 1}"
            break
        hits.append((pk, number, log_markup.search(map(text_of, pieces), 0, words, most=3)))
    instances = TaskInstance.objects.select_related("run__dag").in_bulk([pk for pk, *_ in hits])
    rows = [
        (instances[pk], _url_of(project, instances[pk]), number, each)
        for pk, number, each in hits
        if each.lines or each.stopped_at
    ]
    return show(request, "runs/logs.html", form=form, words=words, rows=rows, older=older, searched=len(runs))
