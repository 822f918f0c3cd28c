"""From what happened to the mail that code asks for, and to the rules that cover it."""

from __future__ import annotations

from django.db.models import F

from apps.alerts import incidents
from apps.alerts.incidents import incident_of, open_with, rules_for
from apps.alerts.messages import about_project, about_run
from apps.alerts.models import Incident, Occurrence, Rule
from apps.alerts.outbox import mail_put
from apps.dags.models import Dag
from apps.dags.selectors import version_get
from apps.deployments.models import Deployment
from apps.deployments.services import active_deployment
from apps.projects.models import Project
from apps.runs.models import ACTIVE_RUN_STATES, DagRun, TaskInstance

Event = Rule.Event
_VERBS = {"failed": "failed", "up_for_retry": "failed, and will be tried again", "success": "succeeded"}
_NAMED = 10


def _is_over(incident: Incident, success: DagRun) -> bool:
    if incident.task_id:
        states = set(success.instances.filter(task_id=incident.task_id).values_list("state", flat=True).distinct())
        return not states or ("success" in states and "failed" not in states)
    return not DagRun.objects.filter(pk=incident.run_pk or 0, state__in=ACTIVE_RUN_STATES).exists()


def _run_ended(project: Project, occurrence: Occurrence) -> None:
    if not (run := DagRun.objects.select_related("dag").filter(pk=occurrence.subject or 0).first()):
        return
    dag = run.dag
    if occurrence.detail == "success":
        ended = [
            each
            for each in Incident.objects.filter(is_open=True, dag_pk=dag.pk).select_related("rule")
            if _is_over(each, run)
        ]
        incidents.close(project, ended)
        for incident in (each for each in ended if each.rule.event == Event.RECOVERED):
            incidents.announce(project, incident, about_run(project, Event.RECOVERED, f"{dag} has recovered", run))
            incident.save()
        return
    for rule in rules_for(Event.RECOVERED, dag):
        Incident.objects.filter(pk=incident_of(rule, dag.dag_id, dag).pk).update(is_open=True)
    if rules := rules_for(Event.RUN_FAILED, dag):
        failed = list(run.instances.filter(state="failed").order_by(F("ended_at").asc(nulls_last=True))[: _NAMED + 1])
        facts = (
            {"Failed tasks": ", ".join(map(str, failed[:_NAMED])) + ", …" * (len(failed) > _NAMED)}
            if len(failed) > 1
            else {}
        )
        title = f"{dag} passed its dagrun_timeout" if occurrence.detail == "timed_out" else f"{dag} failed"
        alert = about_run(project, Event.RUN_FAILED, title, run, failed[0] if failed else None, 0, **facts)
        for rule in rules:
            open_with(project, incident_of(rule, dag.dag_id, dag), alert)


def _try_ended(project: Project, occurrence: Occurrence) -> None:
    if not (instance := TaskInstance.objects.select_related("run__dag").filter(pk=occurrence.subject or 0).first()):
        return
    run, state = instance.run, occurrence.detail
    title = f"{instance} of {run.dag} {_VERBS[state]}"
    alert = about_run(project, Event.TASK_FAILED, title, run, instance, occurrence.try_number or 0)
    if (task := version_get(run.version_id).graph.tasks.get(instance.task_id)) and state in task.mails_on:
        mail_put(project, alert.as_mail(list(task.emails)))
    for rule in rules_for(Event.TASK_FAILED, run.dag) if state == "failed" else ():
        open_with(project, incident_of(rule, f"{run.dag} {instance.task_id}", run.dag, task_id=instance.task_id), alert)


def _files_parsed(project: Project, _: Occurrence) -> None:
    if not (deployment := active_deployment()):
        return
    for rule in rules_for(Event.FILE_BROKE):
        broken = deployment.broken_files()
        if rule.dag_id or rule.tag:
            broken = broken.filter(
                path__in={dag.file for dag in Dag.objects.filter(is_active=True) if rule.covers(dag)}
            )
        record = incident_of(rule, "files")
        new, record.known = (
            [file for file in broken if file.path not in (record.known or ())],
            [file.path for file in broken],
        )
        record.save()
        if new:
            title = f"{new[0].path if len(new) == 1 else f'{len(new)} files'} stopped importing"
            errors = "\n".join(
                f"{file.path}{f', line {file.line}' if file.line else ''}: {file.error}" for file in new[:_NAMED]
            )
            alert = about_project(project, rule.event, title, project.url("deployment", deployment.number), errors)
            (incident := incident_of(rule, " ".join(sorted(file.path for file in new)))).known = [
                file.path for file in new
            ]
            open_with(project, incident, alert)
        still = set(record.known)
        incidents.close(project, [each for each in rule.incidents.filter(is_open=True) if still.isdisjoint(each.known)])


def _deployed(project: Project, occurrence: Occurrence) -> None:
    """Its detail is the failure, or empty for a success."""
    if deployment := Deployment.objects.filter(pk=occurrence.subject or 0).first():
        title, path = f"Deployment {deployment.number} failed", project.url("deployment", deployment.number)
    else:
        title, path = "The git sync failed", project.url("git")
    for rule in rules_for(Event.DEPLOYMENT_FAILED):
        incident = incident_of(rule, occurrence.kind)
        if occurrence.detail:
            open_with(project, incident, about_project(project, rule.event, title, path, occurrence.detail))
        else:
            incidents.close(project, [incident])


def react(project: Project, occurrence: Occurrence) -> None:
    handlers = {
        "run": _run_ended,
        "task": _try_ended,
        "files": _files_parsed,
        "deployment": _deployed,
        "sync": _deployed,
    }
    handlers[occurrence.kind](project, occurrence)
