"""A DAG's graph, bare or with a run's states. What is folded and what is in focus are in the address."""

from __future__ import annotations

import functools
import hashlib
from collections import Counter, defaultdict
from typing import NamedTuple
from urllib.parse import urlencode

from django.db.models import Count
from django.http import HttpRequest, HttpResponse

from apps.dags.selectors import current_version, dag_get, version_get
from apps.pages import links
from apps.pages.drawing import Drawing, Face, box
from apps.pages.states import worst
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.models import DagRun
from apps.runs.selectors import run_get
from dagyard_core.graph import reachable
from dagyard_core.layout import Box, Edge
from dagyard_core.states import FINISHED

_OPEN_UP_TO, _DEEPEST = 60, 20  # With more tasks than the first, groups start folded.
_GROUP = "/"  # Starts a group's key, which no task's id can.


class _Plan(NamedTuple):
    drawing: Drawing
    members: dict[str, list[str]]  # The tasks in each box.


def _within(name: str, group: str) -> str:
    return name.removeprefix(f"{group}.") if group else name


@functools.lru_cache(maxsize=16)
def _plan(version_pk: int, toggled: frozenset[str], focus: str) -> _Plan:
    graph = version_get(version_pk).graph
    near = (
        {focus} | reachable([focus], graph.parents) | reachable([focus], graph.children)
        if focus in graph.tasks
        else None
    )
    tasks = [task for task in graph.tasks.values() if near is None or task.task_id in near]
    boxes, members, shown_as = {"": Box("")}, defaultdict(list), {}
    for task in tasks:
        parent, group = "", ""
        for inner in task.groups[:_DEEPEST]:
            if (key := _GROUP + inner) not in boxes:
                boxes[parent].inside.append(boxes.setdefault(key, box(key, f"▸ {_within(inner, group)}")))
            members[key].append(task.task_id)
            if (len(tasks) <= _OPEN_UP_TO) == (inner in toggled):
                break
            parent, group = key, inner
        else:
            members[key := task.task_id].append(key)
            boxes[parent].inside.append(
                box(key, task.display_name or _within(key, group), task.operator + " " * 8 * bool(task.expansion))
            )
        shown_as[task.task_id] = key
    edges: dict[Edge, str] = {}
    for task in tasks:
        for child in filter(shown_as.__contains__, task.downstream):
            if (edge := (shown_as[task.task_id], shown_as[child]))[0] != edge[1]:
                edges[edge] = edges.get(edge) or dict(task.labels).get(child, "")
    return _Plan(Drawing(boxes[""], edges), members)


def _tallies(run: DagRun | None) -> dict[str, Counter[str | None]]:
    tallies: dict[str, Counter[str | None]] = defaultdict(Counter)
    for task_id, state, count in (
        run.instances.values_list("task_id", "state").annotate(count=Count("*")) if run else ()
    ):
        tallies[task_id][state] = count
    return tallies


@project_page
def graph_page(request: HttpRequest, project: Project, dag_id: str, run_id: str | None = None) -> HttpResponse:
    dag = dag_get(project, dag_id)
    run = run_get(project, dag_id, run_id) if run_id else dag.runs.order_by("pk").last()
    version = version_get(run.version_id) if run and run_id else current_version(dag)
    tallies, toggled, focus = _tallies(run), frozenset(request.GET.getlist("toggle")), request.GET.get("focus", "")
    seen = hashlib.sha256(
        repr(
            (run and run.state, sorted((task, sorted(map(repr, each.items()))) for task, each in tallies.items()))
        ).encode()
    ).hexdigest()[:12]
    if "HX-Request" in request.headers and request.GET.get("seen") == seen:
        return HttpResponse(status=204)
    plan, faces = _plan(version.pk, toggled, focus), {}
    of_run = run and links.run_url(project, dag_id, run.run_id)
    for each in plan.drawing.boxes:
        tally = sum((tallies[task_id] for task_id in plan.members[each.key]), Counter[str | None]())
        del tally["removed"]
        state, done = worst(tally) if tally else None, sum(tally[final] for final in FINISHED)
        if each.key.startswith(_GROUP):
            first = version.graph.tasks[plan.members[each.key][0]].groups
            name, outer = each.key[1:], ("", *first)[first.index(each.key[1:])]
            href = "?" + urlencode({"toggle": sorted(toggled ^ {name}), "focus": [focus] * bool(focus)}, doseq=True)
            count = f"{done} of {tally.total()} done" if tally else f"{len(plan.members[each.key])} tasks"
            faces[each.key] = Face(f"{'▾' if each.inside else '▸'} {_within(name, outer)}", count, href, state)
        else:
            task = version.graph.tasks[each.key]
            to_page = links.instances_url if task.expansion else links.task_url
            href = to_page(of_run, each.key) if of_run and tally else "?" + urlencode({"focus": each.key})
            count = (f" · {done}/{tally.total()}" if tally else " · mapped") if task.expansion else ""
            title = task.display_name or _within(each.key, ("", *task.groups[:_DEEPEST])[-1])
            faces[each.key] = Face(title, task.operator + count, href, state)
    context = {"dag": dag, "version": version, "run": run, "of_run": of_run, "seen": seen, "focus": focus}
    base = "runs/base.html" if run_id else "dags/base.html"
    return show(request, "dags/graph.html", "graph", base=base, svg=plan.drawing.svg(faces), **context)
