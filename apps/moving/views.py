from __future__ import annotations

import json
from collections import Counter
from typing import Any

from cryptography.fernet import InvalidToken
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.audit.services import entries_of
from apps.moving import exporting, formats, history
from apps.moving.importing import items_import
from apps.moving.models import HistoryImport
from apps.projects import keys
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard.errors import InvalidError
from dagyard.forms import optional_text

_PREVIEW_SECONDS = 3600


class HistoryForm(forms.Form):
    url = forms.CharField(label="Airflow’s address", max_length=2000, help_text="Such as https://airflow.example.com")
    user = optional_text("User name", "", 1000)
    password = forms.CharField(required=False, strip=False, widget=forms.PasswordInput({"autocomplete": "off"}))
    token = forms.CharField(
        label="Or a bearer token", required=False, widget=forms.PasswordInput({"autocomplete": "off"})
    )
    runs = forms.IntegerField(
        label="Newest runs of each DAG", min_value=1, max_value=history.MOST_RUNS, initial=history.DEFAULT_RUNS
    )
    paused = forms.ChoiceField(label="Paused flags", choices=HistoryImport.Paused.choices)


def _import(request: HttpRequest, project: Project) -> dict[str, Any]:
    """Between the preview and the import, the page holds what was read, encrypted."""
    key, overwrite = keys.unwrap(project.wrapped_key), "overwrite" in request.POST
    if file := request.FILES.get("file"):
        kind = request.POST.get("kind", "")
        items = formats.read(file.read(formats.MOST_BYTES + 1), file.name or "", kind if kind in formats.KINDS else "")
    else:
        try:
            held = key.decrypt(request.POST.get("held", "").encode(), _PREVIEW_SECONDS)
            items = [formats.Item(*each) for each in json.loads(held)["items"]]
        except (InvalidToken, KeyError, TypeError):
            raise InvalidError("The preview is over an hour old. Choose the file again.") from None
    outcomes = items_import(project=project, items=items, overwrite=overwrite, dry_run=bool(file))
    counts = ", ".join(f"{count} {effect}" for effect, count in Counter(each.effect for each in outcomes).items())
    if not file:
        messages.success(request, f"Imported: {counts}.")
        return {}
    held_text = key.encrypt(json.dumps({"items": items}).encode()).decode()
    return {"outcomes": outcomes, "counts": counts, "held": held_text, "overwrite": overwrite}


@project_page
def move_page(request: HttpRequest, project: Project) -> HttpResponse:
    form, preview = HistoryForm(request.POST if "url" in request.POST else None), {}
    if request.method == "POST" and not form.errors:
        try:
            if kind := request.POST.get("export"):
                return exporting.export(project=project, request=request, kind=kind)
            if form.is_bound:
                history.history_request(project=project, **form.cleaned_data)
            else:
                preview = _import(request, project)
            if not preview:
                return redirect(request.path)
        except InvalidError as error:
            messages.error(request, str(error))
    last, exports = HistoryImport.objects.order_by("pk").last(), entries_of(project, exporting.ACTION)[:10]
    return show(
        request,
        "moving/detail.html",
        "history",
        form=form,
        kinds=formats.KINDS,
        last=last,
        report=list(last.report.items()) if last and last.report else [],
        exports=exports,
        **preview,
    )
