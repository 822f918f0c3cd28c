"""Actions. A GET shows what one would do, and a POST to the same address does it."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import UTC
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from apps.audit.services import note_detail
from apps.dags import outlook
from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_get
from apps.dags.services import dag_resume_from_now, dag_set_paused
from apps.pages import links
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs.editing import Selection, instances_clear, instances_mark, run_mark, runs_around
from apps.runs.models import DagRun, TaskInstance
from apps.runs.params import param_field
from apps.runs.selectors import run_get
from apps.runs.services import run_trigger
from dagyard.api import load_json
from dagyard.errors import InvalidError
from dagyard.forms import optional_text
from dagyard_core.states import FAILURES, FINISHED, RunState, TaskState

_LISTED, _MOST_DAGS, _COUNTED = 50, 100, 1000
_MARKS = {
    "success": TaskState.SUCCESS,
    "failed": TaskState.FAILED,
    "skipped": TaskState.SKIPPED,
    "stop": TaskState.FAILED,
}


def _box(label: str) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False)


class TriggerForm(forms.Form):
    logical_date = forms.DateTimeField(
        required=False, widget=forms.DateTimeInput({"type": "datetime-local"}), help_text="Empty for now."
    )
    run_id = optional_text("Run id", "Empty to have one made.", 250)
    conf = optional_text("More conf", "A JSON object. It overrides the params.", 1_000_000, rows=3)
    unpause = _box("Unpause the DAG, so that the run can start")

    def clean_conf(self) -> dict[str, Any]:
        try:
            conf = load_json(self.cleaned_data["conf"] or "{}", "The conf")
        except InvalidError as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(conf, dict):
            raise forms.ValidationError('The conf must be a JSON object, such as {"day": "monday"}.')
        return conf


def _backlog(dag: Dag, most: int) -> outlook.Backlog | None:
    with suppress(InvalidError):  # Its page shows a timetable's failure.
        return outlook.backlog(dag, most) if dag.is_paused else None
    return None


@project_page
def trigger_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    version, posted = current_version(dag := dag_get(project, dag_id)), request.POST or None
    like = dag.runs.filter(run_id=request.GET.get("like", "")).first()
    conf, specs = like.conf if like else {}, version.spec.params
    others = {name: value for name, value in conf.items() if name not in specs}
    owed = _backlog(dag, _COUNTED) if not posted else None
    form = TriggerForm(
        posted, initial={"conf": json.dumps(others) if others else "", "unpause": not (owed and owed.runs > 1)}
    )
    params = forms.Form(posted, initial=conf, prefix="param")
    params.fields = {name: param_field(name, spec, conf.get(name)) for name, spec in specs.items()}
    if not dag.is_paused:
        del form.fields["unpause"]
    if form.is_valid() and params.is_valid():
        try:
            # A field that is left empty gives nothing, if its param has no default to override.
            given = {
                name: value
                for name, value in params.cleaned_data.items()
                if value not in ("", None) or specs[name].default is not None
            }
            fields = form.cleaned_data
            date = fields["logical_date"].astimezone(UTC) if fields["logical_date"] else timezone.now()
            run = run_trigger(
                dag=dag,
                logical_date=date,
                run_id=fields["run_id"],
                conf=load_json(json.dumps(given), "A param") | fields["conf"],
            )
            if fields.get("unpause"):
                dag_set_paused(dag=dag, paused=False)
            return redirect(links.run_url(project, dag_id, run.run_id))
        except (InvalidError, OverflowError) as error:
            form.add_error(None, str(error))
    interval, date = None, timezone.now()
    with suppress(forms.ValidationError, ValueError, OverflowError):
        date = form.fields["logical_date"].clean(request.GET.get("logical_date")) or date
        interval = version.timetable().manual_interval(date) if version.spec.schedule.kind != "custom" else None
    context = {
        "form": form,
        "params": params,
        "interval": interval,
        "ds": date.astimezone(UTC).date().isoformat(),
        "owed": owed,
    }
    return show(request, "dags/trigger.html", "effect", dag=dag, version=version, **context)


@require_POST
@project_page
def pause(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag, paused = dag_get(project, dag_id), request.POST.get("paused") == "true"
    if not paused and (owed := _backlog(dag, 2)) and owed.runs > 1:
        return redirect(f"{project.url('dag_actions')}?do=unpause&dag={dag_id}")
    dag = dag_set_paused(dag=dag, paused=paused)
    return (
        show(request, "dags/pause.html", dag=dag, url=links.dag_url(project, dag_id))
        if "HX-Request" in request.headers
        else redirect(project.url("dag", dag_id))
    )


@project_page
def dag_actions(request: HttpRequest, project: Project) -> HttpResponse:
    action, names = request.GET.get("do", "pause"), request.GET.getlist("dag")[:_MOST_DAGS]
    dags = list(Dag.objects.filter(is_active=True, dag_id__in=names).order_by("dag_id"))
    if action not in ("pause", "unpause", "trigger"):
        raise Http404
    if request.method != "POST":
        most = max(20, _COUNTED // max(1, len(dags)))
        rows = [(dag, _backlog(dag, most) if action == "unpause" else None) for dag in dags]
        has_backlog = any(owed and owed.runs > 1 for _, owed in rows)
        return show(request, "dags/actions.html", action=action, rows=rows, has_backlog=has_backlog)
    note_detail(request, f"{action} {' '.join(names)}")
    for dag in dags:
        try:
            if action == "trigger":
                run_trigger(dag=dag, logical_date=timezone.now())
            elif action == "unpause" and "skip" in request.POST and current_version(dag).spec.catchup:
                dag_resume_from_now(dag=dag)
            else:
                dag_set_paused(dag=dag, paused=action == "pause")
        except InvalidError as error:
            messages.warning(request, f"{dag}: {error}")
    return redirect(project.url("dag", dags[0].dag_id) if len(dags) == 1 else project.url("dags"))


def _change(
    run: DagRun, action: str, task: tuple[str, int | None] | None, chosen: set[str], *, dry_run: bool
) -> list[TaskInstance]:
    """Returns the instances that it changes."""
    runs = runs_around(run, past="past" in chosen, future="future" in chosen)
    selection = Selection(
        task and [task], "upstream" in chosen, "downstream" in chosen, FAILURES if "failed" in chosen else None
    )
    if action == "clear":
        return instances_clear(
            dag=run.dag, runs=runs, selection=selection, newest_version="same_code" not in chosen, dry_run=dry_run
        )
    if task:
        return instances_mark(dag=run.dag, runs=runs, selection=selection, state=_MARKS[action], dry_run=dry_run)
    spared = ["success", "removed"] if action == "success" else FINISHED
    changed = list(run.instances.exclude(state__in=spared).order_by("pk"))
    if not dry_run:
        run_mark(run=run, state=RunState.SUCCESS if action == "success" else RunState.FAILED)
    return changed


@project_page
def run_action(request: HttpRequest, project: Project, dag_id: str, run_id: str) -> HttpResponse:
    """On the run, or with `task` on one of its tasks. `with` lists the options."""
    run, given, here = (
        run_get(project, dag_id, run_id),
        request.POST or request.GET,
        links.run_url(project, dag_id, run_id),
    )
    action, task_id, index = (
        given.get("do", "clear"),
        given.get("task", "").replace("\0", ""),
        given.get("map_index", ""),
    )
    if action not in ("clear", *_MARKS) or (action == "skipped" and not task_id):
        raise Http404
    if index not in ("", "-1") and not index.isdecimal():
        raise Http404("map_index is not a number.")
    task = (task_id, int(index[:9]) if index.isdecimal() else None) if task_id else None
    options = {"downstream": "Tasks downstream", "upstream": "Tasks upstream"} if task and action != "stop" else {}
    if run.logical_date and (action == "clear" or options):
        options |= {"past": "In earlier runs too", "future": "In later runs too"}
    if action == "clear":
        options |= {"failed": "Only those that failed"}
        options |= {"same_code": "With the code that the run had"} if run.version_id != run.dag.version_id else {}
    chosen = set(given.getlist("with")) & options.keys()
    back = links.task_url(here, task[0], -1 if task[1] is None else task[1]) if task and index else here
    changed = _change(run, action, task, chosen, dry_run=request.method != "POST")
    if request.method == "POST":
        return redirect(back)
    names = dict(DagRun.objects.filter(pk__in={each.run_id for each in changed[:_LISTED]}).values_list("pk", "run_id"))
    return show(
        request,
        "runs/action.html",
        "effect",
        dag=run.dag,
        run=run,
        action=action,
        task=task_id,
        index=index,
        options=[(name, label, name in chosen) for name, label in options.items()],
        rows=[(each, names[each.run_id] if len(names) > 1 else "") for each in changed[:_LISTED]],
        count=len(changed),
        run_count=len({each.run_id for each in changed}),
        running=sum(each.lease is not None for each in changed),
        back=back,
    )
