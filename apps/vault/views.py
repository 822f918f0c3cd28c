from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from rest_framework.serializers import ValidationError

from apps.projects.access import project_page, show
from apps.projects.models import Project
from apps.vault import editing, secret_files
from apps.vault.forms import KINDS, OTHER, ConnectionForm, VariableForm
from apps.vault.models import Connection, Secret, SecretFile, Variable
from apps.vault.services import reference, secret_delete
from apps.vault.trials import connection_try
from apps.vault.uses import dags_using
from dagyard.api import checked, sentences
from dagyard.errors import InvalidError
from dagyard_core import connections

_PROBLEMS = (InvalidError, ValidationError)


def _complain(request: HttpRequest, error: Exception) -> None:
    messages.error(request, sentences(getattr(error, "detail", error)))


def _list(request: HttpRequest, project: Project, model: type[Secret], **context: Any) -> HttpResponse:
    if "delete" in request.POST:
        secret_delete(model, project=project, key=request.POST["delete"].replace("\0", ""))
        return redirect(request.path)
    found = model.objects.filter(key__icontains=request.GET.get("q", "").strip()).order_by("key")
    page = Paginator(found, 50).get_page(request.GET.get("page"))
    dags = dags_using([reference(model, row.key) for row in page])
    rows = [(row, editing.shown(project, row), dags[reference(model, row.key)]) for row in page]
    return show(request, f"vault/{model.kind}s.html", page=page, rows=rows, **context)


def _edited(request: HttpRequest, project: Project, model: type[Secret]) -> tuple[Secret | None, dict[str, Any]]:
    if (key := request.GET.get("key")) is None:
        return None, {}
    row = get_object_or_404(model, key=key)
    own = {"key": key, "connection_id": key, "description": row.description}
    return row, own | editing.shown(project, row) | {"is_secret": getattr(row, "is_secret", False)}


@project_page
def variable_list(request: HttpRequest, project: Project) -> HttpResponse:
    return _list(request, project, Variable)


@never_cache
@project_page
def variable_page(request: HttpRequest, project: Project) -> HttpResponse:
    row, shown = _edited(request, project, Variable)
    form = VariableForm(request.POST or None, initial=shown)
    form.fields["key"].disabled, form.fields["is_secret"].disabled = bool(row), shown.get("is_secret", False)
    if form.is_valid():
        try:
            fields = form.body()
            editing.edit(Variable, project=project, key=fields["key"], fields=fields, replace=bool(row))
            return redirect(project.url("variables"))
        except InvalidError as error:
            _complain(request, error)
    return show(request, "vault/edit.html", form=form, row=row, noun="Variable", back=project.url("variables"))


def _connection_save(project: Project, body: dict[str, Any], *, replace: bool) -> str:
    """Returns the address of its page."""
    key = (fields := checked(editing.ConnectionBody, body))["connection_id"]
    editing.edit(Connection, project=project, key=key, fields=fields, replace=replace)
    return f"{project.url('connection')}?{urlencode({'key': key})}"


@project_page
def connection_list(request: HttpRequest, project: Project) -> HttpResponse:
    if "uri" in request.POST:
        try:
            body = connections.from_uri(request.POST["uri"]) | {"connection_id": request.POST.get("connection_id")}
            return redirect(_connection_save(project, body, replace=False))
        except (*_PROBLEMS, ValueError) as error:
            _complain(request, error)
    return _list(request, project, Connection, kinds=[*KINDS.items(), ("", OTHER)])


def _test(request: HttpRequest, project: Project, key: str) -> None:
    try:
        worked, words = connection_try(project, key)
    except InvalidError as error:
        worked, words = False, str(error)
    outcome = f"It is saved, {'and the test passed' if worked else 'but the test failed'}: {words[:1000]}"
    messages.add_message(request, messages.SUCCESS if worked else messages.WARNING, outcome)


@never_cache
@project_page
def connection_page(request: HttpRequest, project: Project) -> HttpResponse:
    row, shown = _edited(request, project, Connection)
    form = ConnectionForm(request.POST or None, shown.get("conn_type") or request.GET.get("type", ""), shown)
    form.fields["connection_id"].disabled = bool(row)
    if form.is_valid():
        try:
            page = _connection_save(project, form.body(), replace=bool(row))
            if "test" not in request.POST:
                return redirect(project.url("connections"))
            _test(request, project, form.cleaned_data["connection_id"])
            return redirect(page)
        except _PROBLEMS as error:
            _complain(request, error)
    noun = "Connection" if form.kind is OTHER else f"{form.kind.label} Connection"
    return show(
        request, "vault/edit.html", form=form, row=row, noun=noun, back=project.url("connections"), can_test=True
    )


@project_page
def file_list(request: HttpRequest, project: Project) -> HttpResponse:
    if request.method == "POST":
        try:
            if file := request.FILES.get("file"):
                content = file.read(secret_files.MOST_BYTES + 1)
                secret_files.file_save(project=project, path=request.POST.get("path", ""), content=content)
            else:
                secret_delete(SecretFile, project=project, key=request.POST.get("delete", "").replace("\0", ""))
            return redirect(request.path)
        except InvalidError as error:
            _complain(request, error)
    return show(request, "vault/files.html", paths=SecretFile.objects.order_by("key").values_list("key", flat=True))
