from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from apps.accounts.models import ApiToken, Organization, User
from apps.audit.models import Entry
from apps.projects.models import Project
from dagyard import db

# The fields of a request whose values are kept. Of any other, only the name is.
_HARMLESS = frozenset(
    """action airflow_version branch channels conn_type connection_id dag_id dag_run_id dags_folder days delete dialect
    do dry_run email event export from_date is_paused key kind locked logical_date minutes name new_state path paused
    python requires_second_factor role slots slug state task task_ids task_memory_mb to_date""".split()  # noqa: SIM905
)
_LONGEST = 1000
_SUBJECT = ("dag_id", "run_id", "task_id", "map_index")
BY_TOKEN = ", by the token "


class Actor(NamedTuple):
    name: str
    address: str = ""


COMMAND_LINE = Actor("the server's command line")


def actor_of(request: HttpRequest, user: User | None = None) -> Actor:
    token: ApiToken | None = getattr(request, "auth", None)
    # The proxy adds the last. Any before it are the client's own words.
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip() if settings.PUBLIC_URL else ""
    name = f"{user or request.user}{f'{BY_TOKEN}“{token.name}”' if token else ''}"
    return Actor(name, forwarded or request.META["REMOTE_ADDR"])


def audit(actor: Actor, place: Organization | Project, action: str, detail: str = "", **subject: Any) -> None:
    organization, project = (place.organization_id, place.slug) if isinstance(place, Project) else (place.pk, "")
    texts = {"actor": actor.name, "address": actor.address, "action": action, "detail": detail}
    texts["event"] = subject.get("event") or action
    texts = {name: text[:_LONGEST].replace("\0", "") for name, text in texts.items()}
    db.query(
        _INSERT, organization=organization, project=project, **texts, **{name: subject.get(name) for name in _SUBJECT}
    )


def audit_account(actor: Actor, user: User, action: str) -> None:
    for organization in Organization.objects.filter(memberships__user=user).distinct():
        audit(actor, organization, action, user.email)


def note_detail(request: HttpRequest, words: str) -> None:
    """For the entry that the request will get, where its fields name something only by a number."""
    vars(request)["audit_detail"] = words


def note_subject(request: HttpRequest, **subject: str) -> None:
    """Likewise its `event`, and a DAG or run that its path does not name."""
    vars(request).setdefault("audit_subject", {}).update(subject)


def audit_request(request: HttpRequest, place: Organization | Project, fields: Any, *, refused: bool) -> None:
    names = [name for name in fields if name != "csrfmiddlewaretoken"] if isinstance(fields, Mapping) else []
    names = sorted(names, key=lambda name: name not in _HARMLESS)[:40]
    parts = [f"{name}={str(fields[name])[:250]}" if name in _HARMLESS else name[:50] for name in names]
    detail = ", ".join(filter(None, [getattr(request, "audit_detail", ""), *parts]))
    match = request.resolver_match
    assert match
    subject = {name: match.kwargs.get(name) for name in _SUBJECT} | vars(request).get("audit_subject", {})
    event, prefix = subject.pop("event", match.url_name), "refused: " * refused
    action = f"{prefix}{request.method} {request.path}"
    audit(actor_of(request), place, action, detail, event=event and prefix + event, **subject)


def entries_search(organization: Organization, words: str, before: int | None) -> QuerySet[Entry]:
    """Those that hold every word, newest first."""
    entries = Entry.objects.filter(organization=organization).order_by("-pk")
    for word in words.split()[:10]:
        columns = "project", "actor", "address", "action", "detail"
        entries = entries.filter(Q(*((f"{name}__icontains", word) for name in columns), _connector=Q.OR))
    return entries if before is None else entries.filter(pk__lt=before)


def entries_of(project: Project, action: str) -> QuerySet[Entry]:
    return Entry.objects.filter(organization=project.organization_id, project=project.slug, action=action).order_by(
        "-pk"
    )


_INSERT = """
INSERT INTO audit_entry (
    organization_id, project, actor, address, action, detail, event, dag_id, run_id, task_id, map_index, created_at
) VALUES (
    %(organization)s, %(project)s, %(actor)s, %(address)s, %(action)s, %(detail)s, %(event)s, %(dag_id)s, %(run_id)s,
    %(task_id)s, %(map_index)s, now()
)
"""
