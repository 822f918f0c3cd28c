"""The same files, written for `airflow variables import` and the like. They hold every secret in the clear."""

from __future__ import annotations

import json

from django.http import Http404, HttpRequest, HttpResponse

from apps.accounts.permissions import OWN
from apps.accounts.standing import standing_of
from apps.audit.services import actor_of, audit
from apps.moving.formats import KINDS
from apps.moving.importing import stored
from apps.projects.models import Project

ACTION = "export"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"})


def export(*, project: Project, request: HttpRequest, kind: str) -> HttpResponse:
    if kind not in KINDS:
        raise Http404(f"An export is of one of these: {', '.join(KINDS)}.")
    standing_of(request).require(OWN)
    entries = stored(project)[kind]
    audit(actor_of(request), project, ACTION, f"{kind}: {len(entries)}")
    if kind == "environment":
        text = "".join(f'{name}="{each["value"].translate(_ESCAPES)}"\n' for name, each in entries.items())
    else:
        # Airflow 2 would take a description for part of the value.
        plain = {
            name: each["value"]
            for name, each in entries.items()
            if kind == "variables" and (project.dialect != 3 or not each["description"])
        }
        text = json.dumps(entries | plain, indent=2)
    name, content_type = (
        ("environment.env", "text/plain; charset=utf-8")
        if kind == "environment"
        else (f"{kind}.json", "application/json")
    )
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return HttpResponse(text, content_type=content_type, headers=headers)
