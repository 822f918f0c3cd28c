"""Telling a rule's channels of a trouble, grouping its repeats, and closing it. The caller holds the project's turn."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

import msgspec
from django.conf import settings
from django.utils import timezone

from apps.alerts.messages import Alert, about_project
from apps.alerts.models import Incident, Rule
from apps.alerts.outbox import alert_put
from apps.dags.models import Dag
from apps.projects.models import Project


def rules_for(event: Rule.Event, dag: Dag | None = None) -> list[Rule]:
    return [rule for rule in Rule.objects.filter(event=event).order_by("pk") if not dag or rule.covers(dag)]


def incident_of(rule: Rule, subject: str, dag: Dag | None = None) -> Incident:
    fields = {"project_id": rule.project_id, "dag_pk": dag and dag.pk}
    incident, _ = Incident.objects.get_or_create(rule=rule, subject=subject, defaults=fields)
    incident.rule = rule
    return incident


def _send(project: Project, incident: Incident, alert: Alert, *, to_pagers: bool) -> None:
    name = hashlib.sha256(f"{settings.SECRET_KEY} incident {incident.pk}".encode()).hexdigest()[:32]
    for channel in incident.rule.channels.order_by("pk"):
        if (channel.kind == "pagerduty") == to_pagers:
            alert_put(project, replace(alert, incident=name), channel)


def _tell(project: Project, incident: Incident, alert: Alert) -> None:
    _send(project, incident, alert, to_pagers=False)
    incident.quiet_until = timezone.now() + timedelta(minutes=incident.rule.group_minutes)
    incident.repeats, incident.latest, incident.due_at = 0, "", None


def announce(project: Project, incident: Incident, alert: Alert) -> None:
    """At once if the rule has been quiet about this, and otherwise with any other repeats when its time is up."""
    if incident.rule.is_muted:
        return
    if incident.due_at or (incident.quiet_until and incident.quiet_until > timezone.now()):
        incident.repeats, incident.due_at = incident.repeats + 1, incident.quiet_until
        incident.latest = msgspec.json.encode(alert).decode()
    else:
        _tell(project, incident, alert)


def open_with(project: Project, incident: Incident, alert: Alert) -> None:
    announce(project, incident, alert)
    if not incident.is_paged and not incident.rule.is_muted:  # PagerDuty keeps it open until it is resolved.
        _send(project, incident, alert, to_pagers=True)
        incident.is_paged = True
    incident.is_open = True
    incident.save()


def tell_repeats(project: Project, incident: Incident) -> None:
    alert, count = msgspec.json.decode(incident.latest, type=Alert), incident.repeats
    if not incident.rule.is_muted:
        facts = alert.facts | (
            {} if incident.is_open or alert.event == Rule.Event.RECOVERED else {"Since then": "It has recovered."}
        )
        _tell(
            project,
            incident,
            replace(alert, title=f"{alert.title} ({count} more time{'s' * (count > 1)})", facts=facts),
        )
    incident.repeats, incident.due_at = 0, None
    incident.save()


def close(project: Project, incidents: Iterable[Incident]) -> None:
    for incident in incidents:
        if incident.is_paged:
            alert = about_project(project, incident.rule.event, incident.subject, project.url("alerts"))
            _send(project, incident, replace(alert, is_resolution=True), to_pagers=True)
        incident.is_open = incident.is_paged = False
        incident.save()
