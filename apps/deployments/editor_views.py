from __future__ import annotations

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.views import signed_in
from apps.deployments import edits
from apps.deployments.diffs import diff
from apps.deployments.models import Deployment
from apps.deployments.services import active_deployment, deployment_wait
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.repositories.services import repository_of
from dagyard.errors import InvalidError

_CHECK_SECONDS = 20


@project_page
def file_list(request: HttpRequest, project: Project) -> HttpResponse:
    deployment, words = active_deployment(), request.GET.get("q", "").strip()
    paths = [path for path in edits.paths_of(deployment) if words.lower() in path.lower()] if deployment else []
    broken = set(deployment.broken_files().values_list("path", flat=True)) if deployment else ()
    page = Paginator(paths, 500).get_page(request.GET.get("page"))
    return show(request, "deployments/files.html", deployment=deployment, page=page, broken=broken, words=words)


def _open(path: str) -> dict[str, Any]:
    deployment = active_deployment()
    if not path:
        folder = deployment.dags_folder if deployment else "dags"
        return {"path": "" if folder == "." else f"{folder}/", "text": "", "opened": ""}
    if (content := edits.content_of(deployment, path)) is None or not deployment:
        raise Http404(f"The project has no file {path}.")
    state = {"path": path, "opened": edits.fingerprint(content), "errors": deployment.broken_files().filter(path=path)}
    with suppress(UnicodeError):
        if len(content) <= edits.EDITABLE_BYTES and b"\0" not in content:
            state["text"] = content.decode()
    return state


def _save(request: HttpRequest, project: Project, state: dict[str, Any]) -> Deployment | None:
    """Gives the deployment unless the editor must stay open, and then `state` says why."""
    posted = request.POST
    try:
        deployment = edits.file_save(
            project=project,
            author=signed_in(request),
            path=state["path"],
            text=None if "delete" in posted else posted.get("text", ""),
            opened=state["opened"],
            is_strict="force" not in posted and "delete" not in posted,
        )
    except edits.ChangedMeanwhileError as error:
        messages.error(request, str(error))
        state |= {
            "opened": edits.fingerprint(error.content),
            "conflict": diff(error.content, posted.get("text", "").encode()),
        }
    except InvalidError as error:
        messages.error(request, str(error))
    else:
        if not deployment_wait(deployment, _CHECK_SECONDS) or deployment.status != Deployment.Status.FAILED:
            return deployment
        state |= {"held_back": deployment, "errors": deployment.broken_files()}
    return None


@project_page
def editor(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        state: dict[str, Any] = {name: request.POST.get(name, "") for name in ("path", "opened")} | {
            "text": request.POST.get("text")
        }
        if deployment := _save(request, project, state):
            return redirect(project.url("deployment", deployment.number))
    else:
        state = _open(request.GET.get("path", ""))
    state.setdefault("text", None)
    line = next((file.line for file in state.get("errors", ()) if file.path == state["path"]), None)
    return show(request, "deployments/editor.html", line=line, follows_git=bool(repository_of(project)), **state)
