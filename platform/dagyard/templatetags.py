"""Filters and tags for every page."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from django import template
from django.forms import BoundField
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html

from apps.alerts.models import Delivery
from apps.projects.models import Project

register = template.Library()
register.simple_tag(static)

_TABS = {
    "DAGs": "dags", "Alerts": "alerts", "Deployments": "deployments", "Files": "files", "Git": "git",
    "Previews": "previews", "Environment": "environment", "Import": "move", "Settings": "project_settings",
}  # fmt: skip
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
def project_tabs(context: template.Context) -> list[tuple[str, str, bool]]:
    project: Project = context["project"]
    tabs = {
        label: project.url(name) for label, name in _TABS.items() if not (project.is_preview and name == "previews")
    }
    here = max((url for url in tabs.values() if context["request"].path.startswith(url)), key=len)
    return [(label, url, url == here) for label, url in tabs.items()]


@register.simple_tag
def has_held_mail() -> bool:
    return Delivery.objects.filter(status=Delivery.Status.HELD).exists()
