from __future__ import annotations

import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from apps.audit.services import note_detail
from apps.deployments.services import active_deployment
from apps.jobs.services import wake
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.usage.services import folders_of, storage_record
from dagyard.embedded import toolchain
from dagyard.errors import InvalidError
from dagyard_core import wire
from dagyard_sandbox import disk, folders
from dagyard_sandbox.jail import tenant_folder


def _roots(project: Project) -> dict[str, Path]:
    own = settings.DATA.disks / str(project.pk)
    roots = {path: own / path[1:] for path in wire.DISK if path != wire.HOME}
    return dict(sorted(roots.items())) | (
        {wire.HOME: own / "work" / str(active.number)} if (active := active_deployment()) else {}
    )


def _coded(name: str) -> str:
    """A name need not be UTF-8, so a page names it by its bytes."""
    return quote(os.fsencode(name))


def _act(request: HttpRequest, project: Project, inside: int, path: str) -> None:
    uploads, organization = request.FILES.getlist("files"), project.organization
    if project.is_locked_to_git and path.startswith(wire.HOME):
        raise InvalidError(f"The project is locked to git, so {wire.HOME} cannot be changed here.")
    if uploads and organization.is_over_storage:
        raise InvalidError("The organization is over its storage quota. Delete files first.")
    for upload in uploads:
        disk.write(inside, upload.name or "", upload.chunks())
    if name := request.POST.get("folder", "").strip():
        disk.make_folder(inside, name)
    if name := request.POST.get("delete", ""):
        disk.delete(inside, os.fsdecode(unquote_to_bytes(name)))
    note_detail(request, " ".join([_coded(path), *(each.name or "" for each in uploads)]))
    storage_record(organization.pk, project.pk, folders.size(toolchain.locate(), folders_of(project.pk)))
    wake("dispatch")


@project_page
def disk_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    roots, path = _roots(project), os.fsdecode(unquote_to_bytes(request.GET.get("path", "/data"))).rstrip("/")
    root = next((each for each in roots if f"{path}/".startswith(f"{each}/")), None)
    parts, entries = path.removeprefix(root or "").split("/")[1:], []
    try:
        if not root:
            raise InvalidError(f"The disk is at {', '.join(roots)}.")
        with disk.folder(
            roots[root] if roots[root].exists() or root == wire.HOME else tenant_folder(roots[root]), parts
        ) as inside:
            if name := request.GET.get("file"):
                file = disk.reader(inside, name := os.fsdecode(unquote_to_bytes(name)))
                return FileResponse(
                    file, as_attachment=True, filename=_shown(name), content_type="application/octet-stream"
                )
            if request.method == "POST":
                _act(request, project, inside, path)
                return redirect(request.get_full_path())
            entries = disk.entries(inside)
    except (InvalidError, OSError, ValueError, RecursionError) as error:
        messages.error(request, f"{_shown(path)}: {getattr(error, 'strerror', None) or error}")
        if request.method == "POST":
            return redirect(request.get_full_path())
    page = Paginator(entries, 100).get_page(request.GET.get("page"))
    rows = [
        (each, _shown(each.name), _coded(each.name), datetime.fromtimestamp(min(max(each.changed_at, 0), 1e11), UTC))
        for each in page
    ]
    crumbs = [(_shown(part), _coded("/".join([root or "", *parts[: place + 1]]))) for place, part in enumerate(parts)]
    context = {
        "roots": list(roots),
        "root": root,
        "path": _coded(path),
        "crumbs": crumbs,
        "is_cut": len(entries) == disk.MOST_LISTED,
    }
    return show(request, "projects/disk.html", page=page, rows=rows, **context)


def _shown(name: str) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in name)
