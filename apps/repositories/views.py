from __future__ import annotations

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.views import signed_in
from apps.deployments.models import Deployment
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.repositories import services, ssh
from dagyard.errors import InvalidError
from dagyard.forms import optional_text
from dagyard_core.git_address import GitAddress
from dagyard_core.masking import MASK


class RepositoryForm(forms.Form):
    url = forms.CharField(
        label="Repository", max_length=4000, help_text="https://host/team/repo.git, or git@host:team/repo.git"
    )
    branch = optional_text("Branch", "Empty for the repository’s default.", 1000)
    subfolder = optional_text("Subfolder", "If the project is only a part of the repository.", 1000)
    token = optional_text(
        "Token", "For a private repository over HTTPS. Read access is enough. It is not shown again.", 4000
    )
    user = optional_text("User name", "Only if the host wants one with the token.", 1000)
    host_keys = optional_text(
        "SSH host keys", "As ssh-keyscan prints them. If empty, the first that is seen is pinned.", 50_000, rows=2
    )
    is_locked = forms.BooleanField(label="Lock the project to git: refuse uploads and edits", required=False)

    def changes(self) -> dict[str, Any]:
        kept = {name: None for name in ("token", "user", "host_keys") if name not in self.changed_data}
        return self.cleaned_data | kept


def _act(request: HttpRequest, project: Project, form: RepositoryForm) -> str:
    if form.is_valid():
        services.repository_set(project=project, **form.changes())
    elif "sync" in request.POST:
        return project.url("deployment", services.sync_now(project=project, author=signed_in(request)).number)
    elif "disconnect" in request.POST:
        services.repository_remove(project=project)
    return request.path


@project_page
def git_page(request: HttpRequest, project: Project) -> HttpResponse:
    repository, initial, context = services.repository_of(project), {}, {}
    if repository and not project.is_preview:
        credentials = repository.credentials
        initial = {name: getattr(repository, name) for name in ("url", "branch", "subfolder")}
        initial |= {"host_keys": repository.known_hosts, "is_locked": project.is_locked_to_git}
        initial |= {
            "token": credentials.token and MASK,
            "user": credentials.user,
        }
        context = {
            "is_ssh": GitAddress.parse(repository.url).is_ssh,
            "fingerprints": ssh.fingerprints(repository.known_hosts),
            "webhook_url": request.build_absolute_uri(project.url("git_webhook")),
            "webhook_secret": credentials.webhook_secret,
        }
    form = RepositoryForm(request.POST if "url" in request.POST else None, initial=initial)
    form.fields["host_keys"].show_hidden_initial = True  # So that a key pinned while the page was open stays pinned.
    if request.method == "POST" and not form.errors:
        try:
            return redirect(_act(request, project, form))
        except InvalidError as error:
            messages.error(request, str(error))
    last = Deployment.objects.filter(commit__isnull=False).order_by("number").last()
    return show(request, "repositories/detail.html", "status", form=form, repository=repository, last=last, **context)
