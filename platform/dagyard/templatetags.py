"""Filters and tags for every page."""

from __future__ import annotations

import os
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.conf import settings
from django.forms import BoundField
from django.templatetags.static import static
from django.urls import resolve
from django.utils import timezone
from django.utils.html import format_html

from apps.alerts.messages import span
from apps.alerts.models import Delivery
from apps.projects.models import Project

register = template.Library()
register.simple_tag(static)

_TABS = {
    "DAGs": "dags", "Alerts": "alerts", "Deployments": "deployments", "Files": "files", "Git": "git",
    "Previews": "previews", "Secrets": "connections", "Environment": "environment", "Import": "move",
    "Members": "project_members", "Settings": "project_settings",
}  # fmt: skip
_ORGANIZATION_TABS = {"Members": "members", "Usage": "usage", "Audit log": "audit", "Settings": "organization_settings"}
_permissions: dict[str, str] = {}
# A sign beside the name, so that no state is told by its colour alone.
_STATES = {
    "success": ("green", "✓"),
    "active": ("green", "✓"),
    "sent": ("green", "✓"),
    "held": ("orange", "‖"),
    "failed": ("red", "✕"),
    "upstream_failed": ("orange", "✕"),
    "running": ("blue", "▶"),
    "building": ("blue", "▶"),
    "skipped": ("pink", "↷"),
    "up_for_retry": ("yellow", "↻"),
    "deferred": ("purple", "↻"),
    "awaiting_input": ("orange", "?"),
    "up_for_reschedule": ("cyan", "↻"),
}


def _badge(state: str | None, words_class: str) -> str:
    state = state or "waiting"
    colour, mark = _STATES.get(state, ("secondary", "·"))
    return format_html(
        '<span class="badge bg-{}-lt" data-state="{}">'
        '<span aria-hidden="true">{}</span><span class="{}">{}</span></span>',
        *(colour, state, mark, words_class, state.replace("_", " ")),
    )


@register.filter
def badge(state: str | None) -> str:
    return _badge(state, "")


@register.filter
def sign(state: str | None) -> str:
    return _badge(state, "visually-hidden")


@register.filter
def moment(value: datetime | None) -> str:
    if not value:
        return "—"
    return format_html('<time datetime="{}">{}</time>', value.isoformat(), f"{value:%Y-%m-%d %H:%M:%S} UTC")


@register.filter
def elapsed(thing: Any) -> str:
    """How long a run, a task or a try has taken."""
    if not thing.started_at:
        return "—"
    seconds = ((thing.ended_at or timezone.now()) - thing.started_at).total_seconds()
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


@register.filter
def control(field: BoundField) -> str:
    kind = {"checkbox": "form-check-input", "select": "form-select"}.get(field.widget_type, "form-control")
    shown = field.as_widget(attrs={"class": kind + " is-invalid" * bool(field.errors)})
    return shown + field.as_hidden(only_initial=True) if field.field.show_hidden_initial else shown


@register.simple_tag(takes_context=True)
def project_url(context: template.Context, name: str, *arguments: object) -> str:
    project: Project = context["project"]
    return project.url(name, *arguments)


@register.simple_tag(takes_context=True)
def tabs(context: template.Context) -> list[tuple[str, str, bool]]:
    """Those of the project, or else of the organization, that the user may open."""
    project: Project | None = context["project"]
    names, place = (_TABS, project) if project else (_ORGANIZATION_TABS, context["organization"])
    lacking = ("previews", "project_members") if project and project.is_preview else ()
    urls = {label: place.url(name) for label, name in names.items() if name not in lacking}
    path = context["request"].path
    here = max(urls.values(), key=lambda url: (len(os.path.commonpath([url, path])), -len(url)))
    return [(label, url, url == here) for label, url in urls.items() if context["can"][_to_read(names[label], url)]]


def _to_read(name: str, url: str) -> str:
    if name not in _permissions:
        _permissions[name] = vars(resolve(url).func)["needs"].to_read.name.lower()
    return _permissions[name]


@register.simple_tag
def setting(name: str) -> Any:
    return getattr(settings, name)


@register.filter
def duration(seconds: float | None) -> str:
    return span(timedelta(seconds=seconds)) if seconds else "—"


@register.simple_tag
def has_held_mail() -> bool:
    return Delivery.objects.filter(status=Delivery.Status.HELD).exists()
