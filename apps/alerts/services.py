"""Changing a project's channels and rules."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import uuid4
from zoneinfo import available_timezones

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django_scopes import scope

from apps.alerts import incidents
from apps.alerts.channels import KINDS
from apps.alerts.messages import about_project
from apps.alerts.models import Channel, Delivery, Rule, SlaMiss
from apps.alerts.outbox import alert_put
from apps.alerts.timed_rules import CHECKS, assets_of, next_time_of_day
from apps.dags.models import Dag
from apps.jobs.services import wake
from apps.projects import keys
from apps.projects.models import Project
from apps.projects.walls import egress_of
from dagyard.errors import ConflictError, InvalidError
from dagyard_core import addresses

MOST_CHANNELS, MOST_RULES = 50, 500
Event = Rule.Event
_OF_A_DAG = ("dag_id", "tag")
# What each event's rule may have, and of those what it must.
FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(Event.values, (_OF_A_DAG, ())),
    Event.RAN_LONG: ((*_OF_A_DAG, "minutes"), ()),
    Event.NO_SUCCESS: ((*_OF_A_DAG, "time_of_day", "time_zone", "weekdays_only"), ("time_of_day",)),
    Event.ASSET_STALE: (("asset", "minutes"), ("asset", "minutes")),
    Event.DEPLOYMENT_FAILED: ((), ()),
    Event.DISK_FULL: (("percent",), ()),
}


def _sealed(project: Project, kind: str, target: str, url: str = "") -> str:
    config = KINDS[kind].configure(target, url, egress_of(project))
    return keys.unwrap(project.wrapped_key).encrypt(json.dumps(config).encode()).decode()


@transaction.atomic
def channel_create(*, project: Project, name: str, kind: str, target: str, url: str = "") -> Channel:
    sealed = _sealed(project, kind, target, url)
    project.lock()
    if Channel.objects.filter(name=name).exists():
        raise ConflictError(f"The project has a channel named {name} already.")
    if Channel.objects.count() >= MOST_CHANNELS:
        raise ConflictError(f"A project may have {MOST_CHANNELS} channels.")
    return Channel.objects.create(project=project, name=name, kind=kind, sealed=sealed)


@transaction.atomic
def channel_delete(*, project: Project, channel: Channel) -> None:
    project.lock()
    if alone := [rule for rule in channel.rules.all() if rule.channels.count() == 1]:
        raise ConflictError(
            f"The rule “{alone[0].get_event_display()}” has no other channel. Change or delete it first."
        )
    channel.delete()


@transaction.atomic
def channel_test(*, project: Project, channel: Channel) -> Delivery:
    alert = about_project(project, "test", f"A test of the channel {channel.name}", project.url("alerts"))
    delivery = alert_put(project, alert := replace(alert, incident=uuid4().hex), channel)
    if channel.kind == "pagerduty":
        alert_put(project, replace(alert, is_resolution=True), channel)
    return delivery


def _check(rule: Rule, given: Collection[str]) -> None:
    allowed, needed = FIELDS[rule.event]
    if wrong := [name for name in given if name not in (*allowed, "event", "group_minutes")]:
        raise InvalidError(f"A rule for {rule.event} takes no {wrong[0]}.")
    if lacking := [name for name in needed if getattr(rule, name) in (None, "")]:
        raise InvalidError(f"A rule for {rule.event} needs {lacking[0]}.")
    if "time_zone" in given and rule.time_zone not in available_timezones():
        raise InvalidError(f"“{rule.time_zone}” is not a time zone, such as Europe/Paris.")
    # A misspelt name would make a rule that never fires.
    if "dag_id" in given and rule.dag_id and not Dag.objects.filter(dag_id=rule.dag_id).exists():
        raise InvalidError(f"The project has no DAG {rule.dag_id}.")
    if "asset" in given and not assets_of(rule).exists():
        raise InvalidError(f"The project has no asset {rule.asset}.")


@transaction.atomic
def rule_save(
    *,
    project: Project,
    rule: Rule | None = None,
    channels: Collection[str] | None = None,
    mute_minutes: float | None = None,
    **fields: Any,
) -> Rule:
    """`channels` are names. To mute for 0 minutes is to unmute."""
    project.lock()
    if not rule and Rule.objects.count() >= MOST_RULES:
        raise ConflictError(f"A project may have {MOST_RULES} rules.")
    if rule and fields.get("event", rule.event) != rule.event:
        raise InvalidError("A rule's event cannot be changed. Make another rule.")
    rule, now = rule or Rule(project=project), timezone.now()
    vars(rule).update(fields)
    _check(rule, fields)
    if mute_minutes is not None:
        rule.muted_until = now + timedelta(minutes=mute_minutes) if mute_minutes else None
    if fields and rule.event in CHECKS:
        rule.check_at = next_time_of_day(rule, now) if rule.event == Event.NO_SUCCESS else now
        wake("alert")
    rule.save(update_fields=[*fields, "muted_until", *["check_at"] * bool(fields)] if rule.pk else None)
    if channels is not None:
        found = list(Channel.objects.filter(name__in=channels))
        if missing := set(channels) - {channel.name for channel in found}:
            raise InvalidError(f"The project has no channel {min(missing)}.")
        if rule.event == Event.RECOVERED and any(channel.kind == "pagerduty" for channel in found):
            raise InvalidError("PagerDuty needs no rule for recoveries. What another rule opens there is resolved.")
        rule.channels.set(found)
    return rule


@transaction.atomic
def rule_delete(*, project: Project, rule: Rule) -> None:
    incidents.close(project, rule.incidents.exclude(paged_at=None))
    rule.delete()


def tell_of_failures(*, project: Project, email: str) -> None:
    """What a new project starts with."""
    channel = channel_create(project=project, name=email[:100], kind="email", target=email)
    rule_save(project=project, event=Event.RUN_FAILED, channels=[channel.name])


def hand_over(*, project: Project, old: str, new: str) -> None:
    """Someone who has left gets no more of the project's logs, and its alerts still reach a person."""
    with scope(project=project):
        for channel in Channel.objects.filter(kind="email"):
            entries = channel.reveal(project.wrapped_key)["addresses"]
            if (others := [each for each in entries if (addresses.plain(each) or "").lower() != old]) != entries:
                channel.sealed = _sealed(project, "email", ", ".join(others or [new]))
                if channel.name == old and not Channel.objects.filter(name=new[:100]).exists():
                    channel.name = new[:100]
                channel.save()


def misses_newest_first(dag_id: str = "") -> QuerySet[SlaMiss]:
    misses = SlaMiss.objects.select_related("run__dag").order_by("-pk")
    return misses.filter(run__dag__dag_id=dag_id) if dag_id else misses
