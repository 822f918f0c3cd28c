from __future__ import annotations

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from apps.accounts.views import signed_in
from apps.pages.task_views import named_instance
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs import inputs
from apps.runs.models import InputRequest
from apps.runs.params import param_field
from dagyard.errors import InvalidError


@project_page
def answer_page(request: HttpRequest, project: Project, **names: str) -> HttpResponse:
    instance = named_instance(request, project, **names)
    asked = get_object_or_404(InputRequest, instance=instance)
    question = inputs.question_of(asked)
    form = forms.Form(request.POST or None, initial=request.GET.dict(), prefix="param")
    form.fields = {name: param_field(name, param) for name, param in question.params.items()}
    if form.is_valid():
        # By position, since a browser changes the line ends in a value.
        chosen = [
            option for place, option in enumerate(question.options) if str(place) in request.POST.getlist("option")
        ]
        try:
            asked_at = forms.DateTimeField().clean(request.POST.get("asked_at"))
            answer: dict[str, Any] = {"chosen": chosen, "params": form.cleaned_data, "asked_at": asked_at}
            inputs.request_answer(project=project, instance=instance, user=signed_in(request), **answer)
            return redirect(project.url("run", names["dag_id"], names["run_id"]))
        except (InvalidError, forms.ValidationError) as error:
            form.add_error(None, str(error))
    return show(
        request,
        "runs/answer.html",
        dag=instance.run.dag,
        run=instance.run,
        instance=instance,
        asked=asked,
        question=question,
        given=asked.answer and asked.answer["params_input"] and json.dumps(asked.answer["params_input"], indent=2),
        suggested=request.GET.getlist("_options") or question.defaults or [],
        form=form,
    )
