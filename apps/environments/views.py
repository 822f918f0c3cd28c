from __future__ import annotations

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.accounts.views import signed_in
from apps.deployments.models import Deployment
from apps.environments import services
from apps.environments.requirements import lines_of
from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.vault.models import EnvironmentVariable
from apps.vault.services import secret_delete
from dagyard.embedded.toolchain import DEFAULT_PYTHON, PYTHONS
from dagyard.errors import InvalidError
from dagyard.forms import optional_text


class SetupForm(forms.Form):
    python = forms.ChoiceField(
        choices=[("", f"{DEFAULT_PYTHON}, or another if pinned packages need it"), *zip(PYTHONS, PYTHONS, strict=True)],
        required=False,
    )
    requirements_file = optional_text(
        "Requirements file", "Empty for the nearest requirements.txt or pyproject.toml.", 1000
    )
    packages = optional_text("More packages", "One requirement a line.", 100_000, rows=2)
    programs = optional_text("Programs", "Names of conda-forge packages, such as: git postgresql openjdk=17", 2000)
    index_url = optional_text(
        "Private index", "Searched first. It may hold a password, which is not shown again.", 4000
    )
    certificates = optional_text("More CA certificates", "In PEM form. Builds and tasks trust them.", 500_000, rows=2)

    def clean_packages(self) -> tuple[str, ...]:
        return tuple(lines_of(self.cleaned_data["packages"]))

    def clean_programs(self) -> tuple[str, ...]:
        return tuple(self.cleaned_data["programs"].replace(",", " ").lower().split())

    def clean_certificates(self) -> str:
        return str(self.cleaned_data["certificates"]).replace("\r\n", "\n")


def _act(request: HttpRequest, project: Project, form: SetupForm) -> Deployment | None:
    posted, author = request.POST, signed_in(request)
    if form.is_valid():
        return services.choices_change(project=project, author=author, **form.cleaned_data)
    if "name" in posted:
        text, name = posted.get("value", "").replace("\r\n", "\n"), posted["name"].strip()
        services.variable_set(project=project, name=name, text=text, is_secret="secret" in posted)
    elif "delete" in posted:
        secret_delete(EnvironmentVariable, project=project, key=posted["delete"].replace("\0", ""))
    elif "accept" in posted:
        return services.suggestions_accept(project=project, author=author, accepted=posted.getlist("accept"))
    return None


@project_page
def environment_page(request: HttpRequest, project: Project) -> HttpResponse:
    choices = services.choices_of(project)
    initial: dict[str, Any] = vars(choices) | {"index_url": services.shown_index(choices)}
    initial |= {"packages": "\n".join(choices.packages), "programs": " ".join(choices.programs)}
    form = SetupForm(request.POST if "python" in request.POST else None, initial=initial)
    if request.method == "POST" and not form.errors:
        try:
            deployment = _act(request, project, form)
            return redirect(project.url("deployment", deployment.number) if deployment else request.path)
        except InvalidError as error:
            messages.error(request, str(error))
    return show(
        request,
        "environments/detail.html",
        form=form,
        variables=services.variables_of(project),
        suggestions=list(services.suggestions(project)),
        not_applied=services.container_setup().not_applied,
    )
