"""The job that calls one of a DAG's callbacks, or that of a task whose process died."""

from __future__ import annotations

from django.db.models import F
from django.utils import timezone

from apps.dags.selectors import version_get
from apps.projects.models import Project
from apps.runs.claims import claim_of
from apps.runs.logs import IN_A_ROW
from apps.runs.models import Callback, TaskInstance
from apps.worker.attempt import CALLBACK_SECONDS
from apps.worker.errands import imported
from apps.worker.questions import TaskQuestions
from apps.worker.sandboxes import Sandboxes
from dagyard_sandbox.errors import ProcessError


class _Listener(TaskQuestions):
    output = b""

    def hear(self, output: bytes) -> None:
        self.output = (self.output + output)[: 2 * IN_A_ROW]


def call(sandboxes: Sandboxes, project: Project, callback_pk: int) -> None:
    if not (callback := Callback.objects.filter(pk=callback_pk, called_at=None).first()):
        return
    run, version = callback.run, version_get(callback.version_id)
    # A DAG's callback gets the context of one of its tasks. The last to fail is the one that people want to hear of.
    instances = run.instances.exclude(state="removed").order_by(F("ended_at").asc(nulls_first=True))
    instance = callback.instance or instances.filter(state="failed").last() or instances.last()
    instance = instance or TaskInstance(
        pk=0, task_id="", map_index=-1, try_number=0, max_tries=0, reschedules=0, log_size=0
    )
    instance.lease, instance.try_number = None, callback.try_number or instance.try_number
    if not callback.instance and callback.state in ("success", "failed"):
        run.state = callback.state
    listener = _Listener(claim_of(instance, run, version))
    cause = {"state": callback.state, "reason": callback.reason, "of_dag": not callback.instance}
    trouble = ""
    try:
        with imported(sandboxes, version, listener) as session:
            listener.importing = False
            job = (listener.claim.job or {}) | {"state": instance.state}
            session.order("call_back", type(None), CALLBACK_SECONDS, job=job, **cause)
    except ProcessError as error:
        trouble = f"*** Its process {error}."
    printed = listener.masker.mask(listener.output.decode(errors="backslashreplace"))[:IN_A_ROW]
    callback.called_at, callback.output = timezone.now(), (printed + listener.masker.mask(trouble)).replace("\0", "")
    callback.save(update_fields=["called_at", "output"])
