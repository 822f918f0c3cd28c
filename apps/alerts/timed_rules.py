"""Rules about something that has not happened in time. Each check gives the time of the next."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db.models import Q, QuerySet

from apps.alerts import incidents
from apps.alerts.incidents import incident_of, open_with
from apps.alerts.messages import Alert, about_project, about_run, clock
from apps.alerts.models import Rule
from apps.assets.models import Asset, AssetEvent
from apps.dags.models import Dag
from apps.dags.selectors import durations
from apps.dags.wording import span
from apps.projects.models import Project
from apps.runs.models import DagRun
from dagyard_core.limits import MB

_MINUTE = timedelta(minutes=1)


def _limit(rule: Rule, dag: Dag) -> timedelta | None:
    if rule.minutes:
        return timedelta(minutes=rule.minutes)
    if len(past := durations(dag, 20)) < 3:
        return None
    usual = timedelta(seconds=statistics.median(each.total_seconds() for each in past))
    return max(2 * usual, usual + _MINUTE)


def _ran_long(project: Project, rule: Rule, now: datetime) -> datetime:
    # No run that starts from now on can be too long before this.
    soonest, limits = now + (timedelta(minutes=rule.minutes) if rule.minutes else _MINUTE), {}
    for run in DagRun.objects.filter(state="running").select_related("dag"):
        if rule.covers(dag := run.dag) and dag not in limits:
            limits[dag] = _limit(rule, dag)
        if not ((limit := limits.get(dag)) and run.started_at):
            continue
        if (due := run.started_at + limit) > now:
            soonest = min(soonest, due)
        elif [run.pk, run.started_at.timestamp()] not in (
            (incident := incident_of(rule, dag.dag_id, dag, run.pk)).known or ()
        ):
            incident.known = [*(incident.known or ())[-1000:], [run.pk, run.started_at.timestamp()]]
            title, working = f"{dag} has run for over {span(limit)}", run.instances.filter(state="running").first()
            open_with(
                project, incident, about_run(project, rule.event, title, run, working, Started=clock(run.started_at))
            )
    return soonest


def next_time_of_day(rule: Rule, after: datetime) -> datetime:
    assert rule.time_of_day
    today = after.astimezone(zone := ZoneInfo(rule.time_zone)).date()
    days = (today + timedelta(days=ahead) for ahead in range(5))
    moments = (
        datetime.combine(day, rule.time_of_day, zone) for day in days if day.weekday() < 5 or not rule.weekdays_only
    )
    return next(moment for moment in moments if moment.timestamp() > after.timestamp())


def _no_success(project: Project, rule: Rule, now: datetime) -> datetime:
    assert rule.check_at
    due = rule.check_at.astimezone(ZoneInfo(rule.time_zone))
    midnight = due.replace(hour=0, minute=0, second=0, microsecond=0)
    # A DAG that is named is watched even if it has been paused or removed, which is one way for it not to run.
    dags = (
        Dag.objects.all()
        if rule.dag_id
        else Dag.objects.filter(is_active=True, is_paused=False).exclude(schedule_summary="")
    )
    for dag in filter(rule.covers, dags):
        if not dag.runs.filter(
            state="success", ended_at__gte=midnight if due > midnight else due - timedelta(days=1)
        ).exists():
            last = dag.runs.order_by("pk").last()
            facts = {
                "Due": clock(due),
                "Late by": span(now - due),
                "Last run": f"{last}, {last.state}" if last else "None",
            }
            alert = about_project(
                project, rule.event, f"{dag} has not succeeded by {due:%H:%M}", project.url("dag", dag.dag_id)
            )
            facts |= {"Note": "The DAG is paused."} if dag.is_paused else {}
            open_with(project, incident_of(rule, dag.dag_id, dag), replace(alert, dag_id=dag.dag_id, facts=facts))
    return next_time_of_day(rule, now)


def _hold(project: Project, rule: Rule, subject: str, alert: Alert | None) -> None:
    """For a state that lasts: it is told once, and closed when it ends."""
    incident = incident_of(rule, subject)
    if alert and not incident.is_open and not rule.is_muted:
        open_with(project, incident, alert)
    elif incident.is_open and not alert:
        incidents.close(project, [incident])


def assets_of(rule: Rule) -> QuerySet[Asset]:
    bare = rule.asset.rstrip("/")  # A URI is stored with a slash only if that is its whole path.
    return Asset.objects.filter(Q(name=rule.asset) | Q(uri__in=[rule.asset, bare, f"{bare}/"]))


def _asset_stale(project: Project, rule: Rule, now: datetime) -> datetime:
    limit = timedelta(minutes=rule.minutes or 0)
    last = AssetEvent.objects.filter(asset__in=assets_of(rule)).order_by("pk").last()
    due = (last.created_at if last else rule.created_at) + limit
    alert = about_project(
        project, rule.event, f"{rule.asset} has not been updated for {span(limit)}", project.url("assets")
    )
    facts = {"Last update": clock(last.created_at) if last else "None", "Late by": span(now - due)}
    _hold(project, rule, rule.asset, replace(alert, facts=facts) if due <= now else None)
    return due if due > now else now + min(limit, _MINUTE)


def _disk_full(project: Project, rule: Rule, now: datetime) -> datetime:
    usage = shutil.disk_usage(settings.DATA.disks if settings.DATA.disks.exists() else settings.DATA.root)
    organization = project.organization
    of_quota = organization.stored_bytes / (organization.quota("storage_mb") * MB)
    percent = 100 * max(usage.used / (usage.used + usage.free), of_quota)
    alert = about_project(project, rule.event, f"The disk is {percent:.0f}% full", project.url("alerts"))
    _hold(project, rule, "disk", alert if percent >= rule.percent else None)
    return now + _MINUTE


CHECKS: dict[str, Callable[[Project, Rule, datetime], datetime]] = {
    Rule.Event.RAN_LONG: _ran_long,
    Rule.Event.NO_SUCCESS: _no_success,
    Rule.Event.ASSET_STALE: _asset_stale,
    Rule.Event.DISK_FULL: _disk_full,
}
