from __future__ import annotations

import os
from urllib.parse import quote, unquote_to_bytes

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from apps.audit.services import note_detail
from apps.disks import services
from apps.projects.access import project_page, show
from apps.projects.models import Project
from dagyard.errors import InvalidError
from dagyard_sandbox import disk


def _coded(name: str) -> str:
    """A name need not be UTF-8, so a page names it by its bytes."""
    return quote(os.fsencode(name))


def _decoded(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def _act(request: HttpRequest, project: Project, path: str) -> None:
    uploads = request.FILES.getlist("files")
    with services.changing(project, path, adds=bool(uploads)) as inside:
        for upload in uploads:
            disk.write(inside, upload.name or "", upload.chunks())
        if name := request.POST.get("folder", "").strip():
            disk.make_folder(inside, name)
        if name := request.POST.get("delete", ""):
            disk.delete(inside, _decoded(name))
    note_detail(request, " ".join([_coded(path), *(each.name or "" for each in uploads)]))


@project_page
def disk_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    roots, path, entries = services.roots_of(project), _decoded(request.GET.get("path", "/data")).rstrip("/"), []
    try:
        if name := request.GET.get("file"):
            return services.download(project, path, _decoded(name))
        if request.method == "POST":
            _act(request, project, path)
        else:
            with services.reading(project, path) as inside:
                entries = disk.entries(inside)
    except InvalidError as error:
        messages.error(request, str(error))
    if request.method == "POST":
        return redirect(request.get_full_path())
    page, (root, parts) = Paginator(entries, 100).get_page(request.GET.get("page")), services.place_of(roots, path)
    rows = [(each, services.shown(each.name), _coded(each.name), services.changed_at(each)) for each in page]
    crumbs = [
        (services.shown(part), _coded("/".join([root or "", *parts[: place + 1]]))) for place, part in enumerate(parts)
    ]
    context = {
        "roots": list(roots),
        "root": root,
        "path": _coded(path),
        "crumbs": crumbs,
        "is_cut": len(entries) == disk.MOST_LISTED,
    }
    return show(request, "projects/disk.html", page=page, rows=rows, **context)
