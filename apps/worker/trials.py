"""The job that tests one task. Its state, log and XComs go nowhere; what else its code does is real."""

from __future__ import annotations

import time
from contextlib import closing
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db import connection
from django.db.models import F, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from apps.dags.selectors import version_get
from apps.jobs.models import Trial
from apps.projects.models import Project
from apps.runs.claims import Claim
from apps.runs.logs import Decoder
from apps.runs.trials import UNREAD
from apps.worker.attempt import CALLBACK_SECONDS
from apps.worker.errands import imported
from apps.worker.questions import TaskQuestions, question
from apps.worker.sandboxes import Sandboxes
from dagyard.errors import InvalidError
from dagyard_core import wire
from dagyard_core.limits import MB, XCOM_BYTES
from dagyard_sandbox.errors import ProcessError, SandboxError

_MOST_OUTPUT = 4 * MB


class _Listener(TaskQuestions):
    def __init__(self, trial: Trial) -> None:
        version, now = version_get(trial.version_id), timezone.now()
        own: dict[str, Any] = {"task_id": trial.task_id, "map_index": trial.map_index, "try_number": 1, "max_tries": 0}
        job = own | {"id": 0, "run": trial.run, "reschedules": 0, "started_at": now, "first_started_at": now}
        job["test"] = {"params": trial.params}
        date = datetime.fromisoformat(trial.run["logical_date"])
        super().__init__(Claim(0, UUID(int=0), version, trial.run["id"], **own, log_size=0, logical_date=date, job=job))
        self._row, self._decoder = Trial.objects.filter(pk=trial.pk), Decoder()
        self._xcoms: dict[str, str] = {}
        self._state: dict[tuple[str | None, str], str] = {}
        self._pending, self._size, self._saved_at = "", 0, 0.0

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        return None if op == wire.RENDERED else super().answer(op, body)

    def hear(self, output: bytes) -> None:
        self._pending += self.masker.feed(self._decoder.decode(output))
        self._size += len(output)
        if time.monotonic() - self._saved_at > 0.3 and not self._save():
            raise ProcessError("was stopped, since nobody reads its output")
        if self._size > _MOST_OUTPUT:
            self._size = 0
            raise ProcessError(f"printed over {_MOST_OUTPUT // MB} MB, which is the limit for a test")

    def finish(self, state: str, note: str) -> None:
        self._pending += self.masker.feed(self._decoder.decode(b"", final=True)) + self.masker.finish()
        self._pending += self.masker.mask(note)
        self._save(state=state)

    def _save(self, **fields: str) -> bool:
        text, self._pending, self._saved_at = self._pending.replace("\0", "\\x00"), "", time.monotonic()
        output = Concat(F("output"), Value(text), output_field=TextField())
        with closing(connection):
            return bool(self._row.filter(read_at__gt=timezone.now() - UNREAD).update(output=output, **fields))

    @question
    def xcom_push(self, key: str, value: str) -> None:
        if sum(map(len, self._xcoms.values())) < XCOM_BYTES:
            self._xcoms[key] = value

    @question
    def xcom_pull(
        self,
        task_ids: list[str] | None,
        key: str | None,
        map_indexes: list[int] | None,
        dag_id: str | None = None,
        run_id: str | None = None,
        prior: bool = False,
    ) -> list[tuple[str, int, str]]:
        own = self.claim.task_id, self.claim.map_index
        if key in self._xcoms and task_ids in (None, [own[0]]):
            return [(*own, self._xcoms[key])]
        return super().xcom_pull(task_ids, key, map_indexes, dag_id, run_id, prior)

    @question
    def set_state(self) -> None:  # type: ignore[override]
        raise InvalidError("A test cannot change a task's state.")

    @question
    def state_get(self, asset: str | None, key: str) -> str | None:
        return self._state.get((asset, key)) or super().state_get(asset, key)

    @question
    def state_set(self, asset: str | None, key: str, value: str, seconds: float | None) -> None:
        if sum(map(len, self._state.values())) < XCOM_BYTES:
            self._state[asset, key] = value

    @question
    def state_delete(self, asset: str | None, key: str | None) -> None:
        self._state = {place: value for place, value in self._state.items() if place != (asset, key or place[1])}


def run(sandboxes: Sandboxes, _: Project, trial_pk: int) -> None:
    if not (trial := Trial.objects.filter(pk=trial_pk, state__in=("scheduled", "running")).first()):
        return
    listener = _Listener(trial)
    if not Trial.objects.filter(pk=trial_pk, state="scheduled").update(state="running"):
        listener.finish("failed", "*** The test's worker stopped answering.\n")
        return
    try:
        with imported(sandboxes, listener.claim.version, listener) as session:
            listener.importing = False
            outcome = session.order("run", wire.Outcome, None, **listener.claim.job or {})
            if outcome.callbacks_follow:
                session.expect(type(None), CALLBACK_SECONDS)
    except (ProcessError, SandboxError) as error:
        listener.finish(
            "failed", f"*** {'Its process' if isinstance(error, ProcessError) else 'No sandbox:'} {error}.\n"
        )
    else:
        listener.finish(outcome.state, "")
