from __future__ import annotations

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from rest_framework.serializers import ValidationError

from apps.airflow_api.pools import PoolBody
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.runs import pools
from apps.runs.models import Pool, TaskInstance
from dagyard.api import checked, sentences
from dagyard.errors import InvalidError


@project_page
def pool_page(request: HttpRequest, project: Project) -> HttpResponse:
    every = pools.pools_of(project)
    if request.method == "POST":
        try:
            fields = checked(
                PoolBody,
                {name: request.POST[name] for name in ("name", "slots", "description") if name in request.POST},
            )
            if "delete" not in request.POST:
                vars(pool := every.get(fields["name"]) or Pool(project=project)).update(fields)
                pools.pool_save(pool)
            elif fields["name"] in every:
                pools.pool_delete(every[fields["name"]])
        except (InvalidError, ValidationError) as error:
            messages.error(request, sentences(getattr(error, "detail", error)))
        return redirect(request.path)
    taken, ready = (
        pools.slots_taken(),
        dict(TaskInstance.objects.filter(state="scheduled").values_list("pool").annotate(count=Count("*"))),
    )
    rows = [(pool, taken.get(name, 0), ready.pop(name, 0)) for name, pool in every.items()]
    return show(request, "runs/pools.html", rows=rows, missing=sorted(ready.items()))
