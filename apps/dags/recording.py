"""Storing what parsing found."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from apps.alerts.occurrences import Happened, note
from apps.assets.services import subscribe
from apps.dags.differences import differences
from apps.dags.models import Dag, DagVersion
from apps.dags.reports import FileReport, settle_claims
from apps.dags.reuse import ingredients
from apps.dags.wording import in_words
from apps.deployments.models import Build, DagFile, Deployment
from apps.deployments.services import active_deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request, wake
from apps.vault.services import revisions
from dagyard_core.spec import DagSpec
from dagyard_core.wire import Problem

REPARSE_INTERVAL = timedelta(minutes=5)
_COPIED = [
    "version", "is_active", "has_import_error", "file", "display_name", "description", "schedule_summary", "tags",
    "owners", "max_active_runs", "max_active_tasks", "parsed_at", "is_planned", "check_at", "has_watchers",
    "schedule_words", "outlets",
]  # fmt: skip


def version_new(dag: Dag, deployment: Deployment, file: str, spec: DagSpec) -> DagVersion:
    text = msgspec.json.encode(spec).decode()
    return DagVersion(project_id=deployment.project_id, dag=dag, deployment=deployment, file=file, spec_json=text)


@transaction.atomic
def deployment_activate(*, deployment: Deployment, reports: dict[str, FileReport], changes: Collection[str]) -> None:
    """Make a built deployment the active one, unless a later one already is."""
    deployment.project.lock()
    deployment.refresh_from_db(fields=["status", "turn"])
    if deployment.status != Deployment.Status.BUILDING:
        return
    previous = active_deployment()
    if deployment.is_strict and not deployment.built_with and _refuse(deployment, previous, reports, changes):
        return
    deployment.built_with = ingredients(deployment)
    if previous and previous.turn > deployment.turn:
        deployment.status = Deployment.Status.SUPERSEDED
        deployment.save(update_fields=["status", "built_with"])
        return
    Deployment.objects.filter(status=Deployment.Status.ACTIVE).update(status=Deployment.Status.SUPERSEDED)
    deployment.status = Deployment.Status.ACTIVE
    deployment.warnings = list(
        dict.fromkeys([*deployment.warnings, *_warnings(deployment, previous, reports, changes)])
    )
    deployment.save(update_fields=["status", "warnings", "built_with"])
    deployment.files.exclude(path__in=reports).delete()
    Build.objects.filter(deployment=deployment).update(dag_changes=_record(deployment, reports, whole=True))
    note([Happened(deployment.project_id, "deployment", ("deployment_failed",), subject=deployment.pk)])
    if previous:  # Its tasks may have written more during the build.
        job_request(project_id=deployment.project_id, kind=Job.Kind.CARRY, subject=previous.pk)


def _problems(reports: dict[str, FileReport]) -> dict[str, Problem]:
    return {path: report.parsed.problem for path, report in reports.items() if report.parsed.problem}


def _refuse(
    deployment: Deployment, previous: Deployment | None, reports: dict[str, FileReport], changes: Collection[str]
) -> bool:
    """Fail it if a file that it changes has an error, or one that had none, or if it would retire every DAG."""
    problems = _problems(reports)
    found = settle_claims(reports, dict(Dag.objects.values_list("dag_id", "file")), {}, problems)
    known = set(previous.broken_files().values_list("path", flat=True)).difference(changes) if previous else ()
    new = {path: reports[path] for path in problems if path not in known}
    empties = not (found or problems) and Dag.objects.filter(is_active=True).exists()
    if new or empties:
        cause = "it brings an error" if new else "it has no DAG"
        deployment.status, deployment.failure = Deployment.Status.FAILED, f"It was held back, since {cause}."
        deployment.save(update_fields=["status", "failure"])
        if not deployment.origin.startswith("editing "):  # Whoever saved the file is looking at its error.
            note(
                [
                    Happened(
                        deployment.project_id,
                        "deployment",
                        ("deployment_failed",),
                        deployment.failure,
                        subject=deployment.pk,
                    )
                ]
            )
        _record_files(deployment, new, problems, timezone.now())
    return bool(new or empties)


def _warnings(
    deployment: Deployment, previous: Deployment | None, reports: dict[str, FileReport], changes: Collection[str]
) -> Iterator[str]:
    if not any(report.parsed.dags or report.parsed.problem for report in reports.values()):
        where = "the project" if deployment.dags_folder == "." else f"{deployment.dags_folder}/"
        yield f"No DAG was found in {where}. A DAG's file ends in .py and holds the words “airflow” and “dag”."
    kept = deployment.edited or ()
    if previous and (lost := [path for path in previous.edited or () if path in changes and path not in kept]):
        yield f"It replaced edits to {', '.join(lost[:20])}. Deployment {previous.number} still has them."


@transaction.atomic
def files_record(*, deployment: Deployment, reports: dict[str, FileReport]) -> None:
    """For some files of the active deployment, parsed again."""
    deployment.project.lock()
    if active_deployment() == deployment:
        _record(deployment, reports, whole=False)


def _record(deployment: Deployment, reports: dict[str, FileReport], *, whole: bool) -> dict[str, list[str]]:
    """Returns what it did to each DAG."""
    now, effects = timezone.now(), {}
    dags = {dag.dag_id: dag for dag in Dag.objects.select_for_update(no_key=True).order_by("pk")}
    # A DAG whose file was not parsed now stays as it is, and keeps its id.
    untouched = {
        dag.dag_id: dag.file for dag in dags.values() if dag.is_active and not whole and dag.file not in reports
    }
    failed = set(problems := _problems(reports))
    found = settle_claims(reports, {dag.dag_id: dag.file for dag in dags.values()}, untouched, problems)

    changed = []
    for dag in dags.values():
        if dag.is_active and dag.dag_id not in found and dag.dag_id not in untouched:
            # After a rollback, that is not the version which is being left.
            good = (
                dag.file in failed
                and dag.versions.filter(deployment__number__lte=deployment.number).order_by("pk").last()
            )
            if good and good.pk != dag.version_id:
                dag.version, dag.is_planned = good, False
                _describe(dag, good.file, good.spec, now)
            dag.is_active = dag.has_import_error = bool(good)
            dag.check_at = now
            effects[dag.dag_id] = ["stays on its last good version" if dag.is_active else "removed"]
            changed.append(dag)
    is_preview = deployment.project.is_preview  # Nothing runs there unless someone triggers it.
    for dag_id, (path, spec) in found.items():
        if not ((known := dags.get(dag_id)) and known.is_active):
            effects[dag_id] = ["added"]
        dag = dags[dag_id] = known or Dag(
            project_id=deployment.project_id, dag_id=dag_id, is_paused=spec.paused_at_first and not is_preview
        )
        _describe(dag, path, spec, now)
        dag.has_watchers = bool(spec.watchers) and not is_preview
        changed.append(dag)
    Dag.objects.bulk_create([dag for dag in changed if dag.pk is None])
    versions = [version_new(dags[dag_id], deployment, *found[dag_id]) for dag_id in found]
    current = DagVersion.objects.in_bulk([dag.version_id for dag in changed if dag.version_id])
    if not whole:
        same = {
            (each.dag_id, each.file, each.spec_json) for each in current.values() if each.deployment_id == deployment.pk
        }
        versions = [version for version in versions if (version.dag_id, version.file, version.spec_json) not in same]
    for version in DagVersion.objects.bulk_create(versions, batch_size=500):
        dag, spec = version.dag, found[version.dag.dag_id][1]
        old, dag.version = current.get(dag.version_id), version
        is_alike = old and dag.dag_id not in effects and old.spec_json == version.spec_json
        if old and not is_alike and (words := differences(old.spec, spec)):
            effects.setdefault(dag.dag_id, words)
        if not is_alike or spec.schedule.kind == "custom" or spec.assets:
            dag.is_planned = False
            if spec.schedule.kind != "never" or spec.assets or dag.next_run_after or dag.check_at:
                dag.check_at = now
    Dag.objects.bulk_create(changed, update_conflicts=True, unique_fields=["id"], update_fields=_COPIED, batch_size=500)
    subscribe(deployment.project, {dags[dag_id]: spec for dag_id, (_, spec) in found.items()})
    _record_files(deployment, reports, problems, now)
    note([Happened(deployment.project_id, "files", ("file_broke",))])
    wake("tick")
    return dict(sorted(effects.items()))


def _describe(dag: Dag, path: str, spec: DagSpec, now: datetime) -> None:
    if not dag.is_active:
        dag.check_at = now
    dag.is_active, dag.has_import_error, dag.file, dag.parsed_at = True, False, path, now
    dag.display_name, dag.description = spec.display_name or spec.dag_id, spec.description
    dag.schedule_summary, dag.tags, dag.owners = spec.schedule.summary, spec.tags, spec.owners
    dag.schedule_words, dag.outlets = in_words(spec.schedule), spec.outlets or None
    if dag.pk and dag.max_active_runs != spec.max_active_runs:
        dag.check_at = now
    dag.max_active_runs, dag.max_active_tasks = spec.max_active_runs, spec.max_active_tasks


def _record_files(
    deployment: Deployment, reports: dict[str, FileReport], problems: dict[str, Problem], now: datetime
) -> None:
    current = revisions(deployment.project, {name for report in reports.values() for name in report.reads})
    files = []
    for path, report in reports.items():
        problem = problems.get(path, Problem(""))
        stale = any(current.get(name, 0) != revision for name, revision in report.reads.items())
        files.append(
            DagFile(
                project_id=deployment.project_id,
                deployment=deployment,
                path=path,
                error=problem.message,
                line=problem.line,
                trace=problem.trace,
                reads=report.reads,
                dag_ids=[spec.dag_id for spec in report.parsed.dags],
                footprint=msgspec.to_builtins(report.parsed.footprint),
                parsed_at=now,
                reparse_at=now if stale else now + REPARSE_INTERVAL if report.parsed.volatile else None,
            )
        )
    fields = ["error", "line", "trace", "reads", "dag_ids", "footprint", "parsed_at", "reparse_at"]
    DagFile.objects.bulk_create(
        files, update_conflicts=True, unique_fields=["deployment", "path"], update_fields=fields, batch_size=500
    )
    if soonest := deployment.files.aggregate(soonest=Min("reparse_at"))["soonest"]:
        pk, wait = deployment.project_id, (soonest - now).total_seconds()
        job_request(project_id=pk, kind=Job.Kind.REPARSE, subject=pk, after_seconds=wait)
