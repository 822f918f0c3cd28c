"""Filters and tags for every page."""

from __future__ import annotations

import functools
import time
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.conf import settings
from django.forms import BoundField
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import SafeString

from apps.alerts.models import Delivery
from apps.dags.wording import span
from apps.pages import navigation, prose, states
from apps.projects.models import Project
from dagyard import health

register = template.Library()
register.simple_tag(static)
register.filter(states.badge)
register.filter(prose.markdown)


@register.filter
def moment(value: datetime | None) -> str:
    if not value:
        return "—"
    local = value.astimezone(timezone.get_current_timezone()) if 1 < value.year < 9999 else value
    return SafeString(f'<time datetime="{value.isoformat()}">{local:%Y-%m-%d %H:%M:%S %Z}</time>')


@register.filter
def ago(value: datetime | None) -> str:
    if not value:
        return "—"
    gap = value - timezone.now()
    words = "now" if abs(gap.total_seconds()) < 1 else f"in {span(gap)}" if gap > timedelta() else f"{span(-gap)} ago"
    return SafeString(f'<time datetime="{value.isoformat()}">{words}</time>')


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    return (
        f"{seconds * 1000:.0f} ms"
        if seconds < 1
        else f"{seconds:.1f} s"
        if seconds < 60
        else span(timedelta(seconds=seconds))
    )


@register.filter
def elapsed(thing: Any) -> str:
    """How long a run, a task or a try has taken."""
    return duration(
        ((thing.ended_at or timezone.now()) - thing.started_at).total_seconds() if thing.started_at else None
    )


@register.filter(is_safe=True)
def strip_ends(html: str) -> str:
    """For a part that is sent along with a log's text, in which stray white space would show."""
    return html.strip()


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
def tabs(context: template.Context) -> tuple[list[navigation.Tab], list[navigation.Tab]]:
    project: Project | None = context["project"]
    root = project.url("home") if project else context["organization"].url("members")
    return navigation.tabs(
        root, context["request"].path, context["can"], is_preview=bool(project and project.is_preview)
    )


@register.simple_tag(takes_context=True)
def live(context: template.Context, is_live: object = True, seconds: int = 2) -> str:
    """The attributes of a part that fetches itself again."""
    path = escape(context["request"].get_full_path())
    return SafeString(f' hx-get="{path}" hx-trigger="every {seconds}s" hx-swap="morph"' if is_live else "")


@register.simple_tag
def setting(name: str) -> Any:
    return getattr(settings, name)


@register.simple_tag
def has_held_mail() -> bool:
    return Delivery.objects.filter(status=Delivery.Status.HELD).exists()


@register.simple_tag
def service_trouble() -> str:
    return _trouble_in(int(time.monotonic()) // 2)


@functools.lru_cache(maxsize=1)
def _trouble_in(_period: int) -> str:
    return health.trouble() or ""
