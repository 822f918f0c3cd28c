"""The job that runs the triggers of a deployment's deferred tasks and watched assets, all on one event loop."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

from apps.assets.services import event_create
from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.deployments.models import Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_is_ours, job_request
from apps.projects.models import Project
from apps.runs import deferrals
from apps.worker.questions import ProjectQuestions, question
from apps.worker.sandboxes import Sandboxes
from dagyard.api import load_json
from dagyard_core.spec import Watcher
from dagyard_core.wire import AssetUpdate
from dagyard_sandbox.errors import ProcessError, ProcessLostError
from dagyard_sandbox.session import Session


class _Deferred(NamedTuple):
    instance_pk: int
    sealed: str


def _wanted(deployment: Deployment) -> set[_Deferred | Watcher]:
    if Project.objects.filter(pk=deployment.project_id, is_halted=True).exists():
        job_request(project_id=deployment.project_id, kind=Job.Kind.TRIGGERS, subject=deployment.pk)
        return set()
    waiting = deferrals.awaiting_triggers(deployment).values_list("pk", "deferral")
    watchers = (watcher for dag in _watching(deployment) for watcher in current_version(dag).spec.watchers)
    return {*(_Deferred(pk, sealed) for pk, sealed in waiting if sealed), *watchers}


def _watching(deployment: Deployment) -> QuerySet[Dag]:
    return Dag.objects.filter(has_watchers=True, is_active=True, is_paused=False, version__deployment=deployment)


class _Listener(ProjectQuestions):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment.project)
        self.importing = False
        self._deployment = deployment
        self._numbers = itertools.count()
        self.running: dict[int, _Deferred | Watcher] = {}  # By the number that the process knows each by.

    @question
    def sync_triggers(self, printed: list[tuple[int, str]], fired: list[tuple[int, str | None, str]]) -> dict[str, Any]:
        """Takes what triggers printed, and their events or errors, and says which to start and which to cancel."""
        if not (is_ours := job_is_ours()):
            printed, fired = [], []
        for number, text in printed:
            if text and isinstance(owner := self.running.get(number), _Deferred):
                deferrals.log_append(*owner, self.masker.mask(text))
        for number, event, error in fired:
            self.fire(number, event, self.masker.mask(error))
        wanted = _wanted(self._deployment) if is_ours else set()
        cancel = [number for number, owner in self.running.items() if owner not in wanted]
        start = []
        for owner in wanted - set(self.running.values()):
            self.running[number := next(self._numbers)] = owner
            is_watcher = isinstance(owner, Watcher)
            source = owner if isinstance(owner, Watcher) else deferrals.unseal(self.project, owner.sealed)
            start.append((number, source.trigger, is_watcher))
        for number in cancel:
            del self.running[number]
        return {"start": start, "cancel": cancel}

    def fire(self, number: int, event: str | None, error: str) -> None:
        if isinstance(owner := self.running.get(number), _Deferred):
            deferrals.fire(self.project, *owner, event=event, error=error)
            del self.running[number]
        elif owner:
            if event is not None:
                extra = {"from_trigger": True, "payload": load_json(event, "The event")}
                event_create(project=self.project, update=AssetUpdate(owner.name, owner.uri, extra))
            complaint = error and f"The watcher of {owner.name} failed, and will start again. {error}".replace("\0", "")
            for dag in _watching(self._deployment).exclude(schedule_error=complaint):
                if owner in current_version(dag).spec.watchers:
                    Dag.objects.filter(pk=dag.pk).update(schedule_error=complaint)


def watch(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    deployment = Deployment.objects.get(pk=deployment_pk)
    deployment.project = project
    if not _wanted(deployment):
        return
    listener = _Listener(deployment)
    with sandboxes.use(deployment) as sandbox, Session(listener) as session:
        connection.close()
        listener.masker.add(sandbox.secrets)
        session.fork(sandbox)
        try:
            session.order("run_triggers", type(None), None)
        except ProcessError as error:
            if isinstance(error, ProcessLostError) or not sandbox.alive:
                raise  # The job is tried again, and its triggers start afresh.
            for number in list(listener.running):
                listener.fire(number, None, f"The process that ran the triggers {error}.")
            job_request(project_id=project.pk, kind=Job.Kind.TRIGGERS, subject=deployment.pk, after_seconds=10)
