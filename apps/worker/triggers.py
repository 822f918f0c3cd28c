"""The job that runs the triggers of a deployment's deferred tasks, all on one event loop in one process."""

from __future__ import annotations

from typing import Any

from django.db import connection

from apps.deployments.models import Deployment
from apps.projects.models import Project
from apps.runs import deferrals
from apps.worker.questions import ProjectQuestions, question
from apps.worker.sandboxes import Sandboxes
from dagyard_sandbox.errors import ProcessError
from dagyard_sandbox.session import Session


class _Listener(ProjectQuestions):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment.project)
        self.importing = False
        self._deployment = deployment
        self._next = 0
        self.running: dict[int, tuple[int, str]] = {}  # By the number that the process knows each by.

    @question
    def sync_triggers(self, fired: list[tuple[int, str | None, str]]) -> dict[str, Any]:
        """Takes the triggers that gave an event or an error, and says which to start and which to cancel."""
        for number, event, error in fired:
            if waiting := self.running.get(number):
                deferrals.fire(self.project, *waiting, event=event, error=self.masker.mask(error))
                del self.running[number]
        wanted = set(deferrals.awaiting_triggers(self._deployment).values_list("pk", "deferral"))
        cancel = [number for number, waiting in self.running.items() if waiting not in wanted]
        start = {}
        for pk, sealed in wanted - set(self.running.values()):
            assert sealed
            self._next += 1
            self.running[self._next] = pk, sealed
            start[self._next] = deferrals.unseal(self.project, sealed).trigger
        for number in cancel:
            del self.running[number]
        return {"start": list(start.items()), "cancel": cancel}


def watch(sandboxes: Sandboxes, project: Project, deployment_pk: int) -> None:
    deployment = Deployment.objects.get(pk=deployment_pk)
    deployment.project = project
    if not deferrals.awaiting_triggers(deployment).exists():
        return
    listener = _Listener(deployment)
    with sandboxes.use(deployment) as sandbox, Session(listener) as session:
        connection.close()
        session.fork(sandbox)
        try:
            session.order("run_triggers", type(None), None)
        except ProcessError as error:
            if not sandbox.alive:
                raise  # The job is tried again, and its triggers start afresh.
            for waiting in listener.running.values():
                deferrals.fire(project, *waiting, event=None, error=f"The process that ran the triggers {error}.")
