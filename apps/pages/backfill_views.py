from __future__ import annotations

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from apps.dags.selectors import current_version, dag_get
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs import backfills
from apps.runs.models import Backfill
from dagyard.errors import InvalidError
from dagyard_core import limits


class BackfillForm(forms.Form):
    first = forms.DateField(label="First day (UTC)", widget=forms.DateInput({"type": "date"}))
    last = forms.DateField(label="Last day", widget=forms.DateInput({"type": "date"}))
    reprocess = forms.ChoiceField(label="Which dates", choices=Backfill.Reprocess.choices)
    max_active_runs = forms.IntegerField(label="Runs at once", min_value=1, max_value=limits.INTEGER)
    backwards = forms.BooleanField(label="Newest first", required=False)

    def wish(self) -> backfills.Wish:
        fields: dict[str, Any] = dict(self.cleaned_data)
        first, last = fields.pop("first"), fields.pop("last")
        return backfills.Wish(datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC), **fields)


@project_page
def backfill_page(request: HttpRequest, project: Project, dag_id: str) -> HttpResponse:
    dag, preview = dag_get(project, dag_id), None
    form = BackfillForm(request.POST or None, initial={"max_active_runs": dag.max_active_runs})
    if form.is_valid():
        try:
            if "start" in request.POST:
                backfills.backfill_create(dag=dag, wish=form.wish())
                return redirect(request.path)
            preview = backfills.backfill_preview(dag=dag, wish=form.wish())
        except InvalidError as error:
            form.add_error(None, str(error))
    rows = [(each, backfills.backfill_progress(each)) for each in dag.backfills.order_by("-pk")[:10]]
    return show(
        request,
        "runs/backfills.html",
        "progress",
        dag=dag,
        version=current_version(dag),
        form=form,
        preview=preview,
        rows=[(each, sorted(counts.items()), counts.total()) for each, counts in rows],
        live=any(counts["waiting"] or counts["running"] for _, counts in rows),
    )


@require_POST
@project_page
def steer(request: HttpRequest, project: Project, dag_id: str, pk: int) -> HttpResponse:
    backfill = get_object_or_404(dag_get(project, dag_id).backfills, pk=pk)
    try:
        if (action := request.POST.get("action", "")) in ("pause", "unpause", "cancel"):
            backfills.backfill_steer(backfill=backfill, action=action)
    except InvalidError as error:
        messages.error(request, str(error))
    return redirect(project.url("backfills", dag_id))
