"""Looking at a deadline whose time has come, and telling of what it finds late."""

from __future__ import annotations

import json
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min, Q

from apps.alerts.incidents import incident_of, open_with, rules_for
from apps.alerts.messages import about_run, clock
from apps.alerts.models import Deadline, Rule, SlaMiss
from apps.alerts.outbox import mail_put
from apps.dags.selectors import Version, version_get
from apps.dags.wording import span
from apps.projects.models import Project
from apps.runs.endings import callback_request
from apps.runs.models import DagRun

_SUMMARY_PAUSE = timedelta(seconds=3)
_STALLED, _LONGEST_WAIT = timedelta(seconds=15), timedelta(minutes=1)
_REMINDER = timedelta(hours=3)
_MOST_FOR_A_CALLBACK = 1000
_TIMERS = (Deadline.SUMMARY, Deadline.SUMMARIZED)


def _late_tasks(run: DagRun, task_ids: list[str], due: datetime) -> list[str]:
    instances = run.instances.filter(task_id__in=task_ids)
    if run.is_active and not run.instances.exists():
        return task_ids
    in_time = Q(state__in=["skipped", "removed"]) | Q(state="success", ended_at__lte=due)
    return sorted(set(instances.exclude(in_time).values_list("task_id", flat=True)))


def look_at(project: Project, deadline: Deadline, now: datetime) -> datetime | None:
    """Returns when to look again, if ever."""
    run, due = deadline.run, deadline.due_at or now
    if deadline.key in _TIMERS:
        return _summarize(project, run, now, is_told=deadline.key == Deadline.SUMMARIZED)
    version, (kind, _, which) = version_get(run.version_id), deadline.key.partition(":")
    if kind == "sla":
        misses = [SlaMiss(task_id=task_id) for task_id in _late_tasks(run, version.slas.get(float(which), []), due)]
    else:
        in_time = run.state == "success" and run.ended_at and run.ended_at <= due
        misses = [] if in_time else [SlaMiss(deadline_index=int(which))]
    for miss in misses:
        miss.project, miss.run, miss.due_at, miss.awaits_summary = project, run, due, deadline.is_for_summary
    SlaMiss.objects.bulk_create(misses)
    if misses and not deadline.is_for_summary:
        _tell(project, version, misses, now)
    elif misses and not Deadline.objects.filter(run__dag=run.dag, key__in=_TIMERS, due_at__isnull=False).exists():
        _set_timer(run, Deadline.SUMMARY, now + _SUMMARY_PAUSE)
    return None


def _set_timer(run: DagRun, key: str, due: datetime) -> None:
    Deadline.objects.update_or_create(project_id=run.project_id, run=run, key=key, defaults={"due_at": due})


def _summarize(project: Project, run: DagRun, now: datetime, *, is_told: bool) -> datetime | None:
    """A quick catch-up is told of when it ends. A slow one is told of early, and again if it lasts for hours."""
    dag, untold = run.dag, SlaMiss.objects.filter(run__dag=run.dag, awaits_summary=True)
    goes_on = (
        (not dag.is_paused and dag.next_run_after and dag.next_run_after <= now)
        or dag.backfills.filter(completed_at=None, is_paused=False).exists()
        or Deadline.objects.filter(run__dag=dag, is_for_summary=True, due_at__isnull=False).exists()
    )
    seen = untold.aggregate(first=Min("noticed_at"), last=Max("noticed_at"), runs=Count("run", distinct=True))
    if seen["runs"]:
        if goes_on and is_told and now < seen["first"] + _REMINDER:
            return now + _STALLED
        if goes_on and not is_told and now < min(seen["first"] + _LONGEST_WAIT, seen["last"] + _STALLED):
            return now + _SUMMARY_PAUSE
        misses = list(untold.select_related("run__dag").order_by("-due_at")[:_MOST_FOR_A_CALLBACK])
        version = version_get(misses[0].run.version_id)
        if is_told and not goes_on:
            _call_back(version, misses[0].run, misses)
        else:
            _tell(project, version, misses, now, f"{seen['runs']}{' or more' * bool(goes_on)}")
        untold.update(awaits_summary=False)
    if goes_on and not is_told:
        _set_timer(run, Deadline.SUMMARIZED, now + _STALLED)
    return now + _STALLED if goes_on and is_told else None


def _tell(project: Project, version: Version, misses: list[SlaMiss], now: datetime, old_runs: str = "") -> None:
    run, due = misses[0].run, misses[0].due_at
    task_ids = sorted({miss.task_id for miss in misses} - {""})
    facts = {"Due": clock(due), "Late by": span(now - due)} | (
        {"Late tasks": ", ".join(task_ids)[:1000]} if task_ids[1:] else {}
    )
    what, instance = "SLA" if task_ids else "deadline", None
    if old_runs:
        title = f"{old_runs} catch-up or backfill run{'s' * (old_runs != '1')} of {run.dag} began past the {what}"
    else:
        title = f"{task_ids[0]} of {run.dag} missed its SLA" if len(task_ids) == 1 else f"{run.dag} missed its {what}"
        late = (
            run.instances.filter(task_id__in=task_ids)
            if task_ids
            else run.instances.filter(state__in=["running", "failed"])
        )
        instance = late.exclude(state="success").order_by("pk").first()
        facts["State"] = (instance.state or "waiting for upstream tasks") if instance else f"the run is {run.state}"
    alert = about_run(project, Rule.Event.SLA_MISSED, title, run, instance, 0, **facts)
    tasks = (version.graph.tasks[task_id] for task_id in task_ids if task_id in version.graph.tasks)
    if emails := sorted({email for task in tasks for email in task.emails}):
        mail_put(project, alert.as_mail(emails))
    for rule in rules_for(Rule.Event.SLA_MISSED, run.dag):
        subject = f"{run.dag}, past runs" if old_runs else " ".join([run.dag.dag_id, *task_ids])
        open_with(project, incident_of(rule, subject, run.dag, run.pk), alert)
    _call_back(version, run, misses)


def _call_back(version: Version, run: DagRun, misses: list[SlaMiss]) -> None:
    slas = [
        {
            "task_id": miss.task_id,
            "date": (miss.run.logical_date or miss.run.run_after).isoformat(),
            "due_at": miss.due_at.isoformat(),
        }
        for miss in misses
        if miss.task_id
    ]
    if slas and "sla_miss" in version.spec.calls_back_on:
        callback_request(version, run_id=run.pk, state="sla_miss", reason=json.dumps(slas))
    for index, miss in {miss.deadline_index: miss for miss in reversed(misses) if not miss.task_id}.items():
        reason = json.dumps({"index": index, "due_at": miss.due_at.isoformat()})
        callback_request(version, run_id=miss.run_id, state="deadline", reason=reason)
