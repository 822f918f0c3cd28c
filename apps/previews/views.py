from __future__ import annotations

import re
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.views import signed_in
from apps.environments.services import choices_of
from apps.previews import services
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.repositories.services import repository_of
from dagyard.errors import InvalidError
from dagyard.forms import optional_text


class PreviewForm(forms.Form):
    branch = optional_text(
        "Branch", "The preview follows it, and is removed with it. Empty to upload files instead.", 250
    )
    name = optional_text("Name", "Empty to name it after the branch.", 50)
    hours = forms.IntegerField(
        label="Remove it after, in hours", min_value=1, max_value=services.MOST_HOURS, initial=services.DEFAULT_HOURS
    )


def _create(request: HttpRequest, project: Project, form: PreviewForm) -> str:
    fields = form.cleaned_data
    name = fields.pop("name") or re.sub(r"[^a-z0-9]+", "-", fields.get("branch", "").lower())[: 48 - len(project.slug)]
    if not name:
        raise InvalidError("Give the preview a name.")
    shared: dict[str, Any] = {
        kind: [key.replace("\0", "") for key in request.POST.getlist(kind)] for kind in services.SHARED
    }
    preview, deployment = services.preview_set(
        project=project,
        author=signed_in(request),
        name=name,
        private_index="private_index" in request.POST,
        **fields,
        **shared,
    )
    return preview.url("deployment", deployment.number) if deployment else preview.url("home")


@project_page
def previews_page(request: HttpRequest, project: Project) -> HttpResponse:
    if name := request.POST.get("remove"):
        services.preview_remove(services.preview_get(project, name.replace("\0", "")))
        return redirect(request.path)
    form = PreviewForm(request.POST or None)
    if not repository_of(project):
        del form.fields["branch"]
        form.fields["name"].help_text = "You upload its files next."
    if form.is_valid():
        try:
            return redirect(_create(request, project, form))
        except InvalidError as error:
            messages.error(request, str(error))
    return show(
        request,
        "previews/list.html",
        form=form,
        previews=[(each, services.name_of(each), repository_of(each)) for each in services.previews_of(project)],
        secrets={
            kind: list(model.objects.order_by("key").values_list("key", flat=True))
            for kind, model in services.SHARED.items()
        },
        has_private_index=bool(choices_of(project).secrets),
    )
