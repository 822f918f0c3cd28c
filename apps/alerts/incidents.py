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

_REPAGE = timedelta(minutes=1)


def rules_for(event: Rule.Event, dag: Dag | None = None) -> list[Rule]:
    return [rule for rule in Rule.objects.filter(event=event).order_by("pk") if not dag or rule.covers(dag)]


def incident_of(
    rule: Rule, subject: str, dag: Dag | None = None, run_pk: int | None = None, task_id: str = ""
) -> Incident:
    fields = {"project_id": rule.project_id, "dag_pk": dag and dag.pk}
    incident, _ = Incident.objects.get_or_create(rule=rule, subject=subject[:600], defaults=fields)
    incident.rule, incident.run_pk, incident.task_id = rule, run_pk, task_id
    return incident


def _send(project: Project, incident: Incident, alert: Alert, *, to_pagers: bool) -> bool:
    name = hashlib.sha256(f"{settings.SECRET_KEY} incident {incident.pk}".encode()).hexdigest()[:32]
    channels = [each for each in incident.rule.channels.order_by("pk") if (each.kind == "pagerduty") == to_pagers]
    for channel in channels:
        alert_put(project, replace(alert, incident=name), channel)
    return bool(channels)


def _tell(project: Project, incident: Incident, alert: Alert) -> None:
    _send(project, incident, alert, to_pagers=False)
    incident.quiet_until = timezone.now() + timedelta(minutes=incident.rule.group_minutes)
    incident.repeats, incident.latest, incident.due_at = 0, "", None
    if alert.event == Rule.Event.RECOVERED:  # The next failure is then news, and no repeat.
        others = Incident.objects.filter(dag_pk=incident.dag_pk, is_open=False).exclude(rule__event=alert.event)
        others.update(quiet_until=None, due_at=None, repeats=0)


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
    # PagerDuty joins a repeat to the incident that it has open, or opens another if someone has resolved that.
    is_due = not incident.rule.is_muted and not (incident.paged_at and timezone.now() - incident.paged_at < _REPAGE)
    if is_due and _send(project, incident, alert, to_pagers=True):
        incident.paged_at = timezone.now()
    incident.is_open = True
    incident.save()


def tell_repeats(project: Project, incident: Incident) -> None:
    alert, count = msgspec.json.decode(incident.latest, type=Alert), incident.repeats
    if not incident.rule.is_muted and not (incident.is_open and alert.event == Rule.Event.RECOVERED):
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
        if incident.paged_at:
            alert = about_project(project, incident.rule.event, incident.subject, project.url("alerts"))
            _send(project, incident, replace(alert, is_resolution=True), to_pagers=True)
        incident.is_open, incident.paged_at = False, None
        incident.save()
