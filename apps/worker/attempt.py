"""The host's side of one try: getting a process with the file imported, serving it, and keeping its log."""

from __future__ import annotations

import json
import logging
import math
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import msgspec
from django.conf import settings
from django.db import OperationalError, connection
from django_scopes import scope

from apps.alerts.mailing import server_for
from apps.alerts.outbox import not_sent_notice
from apps.dags.validation import check_spec
from apps.runs import claims
from apps.runs.claims import Claim
from apps.runs.logs import LogWriter, Piece
from apps.runs.outcomes import Result
from apps.runs.services import run_adopt
from apps.worker.questions import TaskQuestions
from apps.worker.sandboxes import Import, Sandboxes, load
from dagyard import db
from dagyard_core import wire
from dagyard_core.limits import MB
from dagyard_core.retries import state_after_failure
from dagyard_core.wire import Outcome
from dagyard_sandbox.errors import ProcessError, ProcessLostError, ProcessTimeoutError, SandboxError
from dagyard_sandbox.sandbox import Sandbox
from dagyard_sandbox.session import Session

log = logging.getLogger(__name__)

CALLBACK_SECONDS = 300
_SANDBOX_RETRY_SECONDS = 5
_RENDERED_BYTES = MB
_LOG_IS_FULL = f"its log passed the limit of {settings.TASK_LOG_MB:,} MB"


class _BrokenFileError(Exception):
    pass


class Attempt(TaskQuestions):
    def __init__(self, claim: Claim, sandboxes: Sandboxes, deadline: float) -> None:
        super().__init__(claim)
        self._sandboxes = sandboxes
        self._log = LogWriter(self.project.pk, claim.log_size, self.masker, self._save_log)
        task = claim.version.graph.tasks.get(claim.task_id)
        self._session = Session(self, deadline, task.memory_mb * MB if task else 0)
        self._is_marked_begun, self._has_begun = claim.has_begun, False
        self.renew = self._session.renew
        self._fields: dict[str, Any] | None = None
        self._show_fields_at = math.inf

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        self._session.stop()

    def hear(self, output: bytes) -> None:
        self._log.write(output)
        if self._log.is_full:
            self.stop(_LOG_IS_FULL)
        if time.monotonic() > self._show_fields_at:  # Those of a short task go with its result.
            self._show_fields_at = math.inf
            with suppress(OperationalError), closing(connection):
                db.query(_SAVE_FIELDS, pk=self.claim.pk, lease=self.claim.lease, fields=self._rendered())

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        if op != wire.RENDERED:
            return super().answer(op, body)
        if len(body) < _RENDERED_BYTES:
            self._fields = msgspec.json.decode(body, type=dict[str, dict[str, Any]]).get("fields")
            self._show_fields_at = time.monotonic() + 0.4
        return None

    def _rendered(self) -> str | None:
        return json.dumps(self.masker.mask_value(self._fields)) if self._fields else None

    def run(self) -> Result:
        died = False
        try:
            deployment, revision = self.claim.version.deployment, self.claim.environment_revision
            with self._session, self._sandboxes.use(deployment, revision, to_run=True) as sandbox:
                self.masker.add(sandbox.secrets)
                kept = self._sandboxes.import_of(self.claim.run_pk, deployment.pk)
                if (outcome := self._run_in(sandbox, kept)).import_is_stale:
                    kept.reusable = False
                    outcome = self._run_in(sandbox, kept)
        except (SandboxError, *db.PASSING_ERRORS) as error:
            cause = str(error) if isinstance(error, SandboxError) else "the database did not answer"
            log.warning("A task could not begin: %s", cause, extra=self.claim.names)
            outcome = self._false_start(cause, _SANDBOX_RETRY_SECONDS)
        except (ProcessError, _BrokenFileError) as error:
            words = f"The task's process {error}." if isinstance(error, ProcessError) else str(error)
            if not self._has_begun and (self.stop_reason or isinstance(error, ProcessLostError)):
                outcome = self._false_start(f"its process {error}", 0)
            else:
                self._log.say(words)
                outcome, died = Outcome("failed", words), True
        if self._log.is_full:
            outcome = Outcome("failed", f"The task was stopped: {_LOG_IS_FULL}.", final=outcome.final)
        if self.stop_reason:
            self._log.say(f"The task was told to stop: {self.stop_reason}.")
        self._say_if_mail_is_held(outcome)
        return Result(self.claim, self._masked(outcome), self._log.finish(), died, self._rendered())

    def _false_start(self, cause: str, seconds: float) -> Outcome:
        self._log.say(f"The task could not begin: {cause}. It will start again, at the cost of no try.")
        return Outcome("up_for_reschedule", wait_seconds=seconds)

    def _mark(self, *, has_begun: bool) -> None:
        """For whoever finds the lease run out, if this worker dies."""
        if self._is_marked_begun != has_begun:
            with closing(connection):
                if not claims.mark_begun(self.claim, has_begun=has_begun):
                    raise SandboxError("its lease ran out")
            self._is_marked_begun = has_begun

    def _say_if_mail_is_held(self, outcome: Outcome) -> None:
        task, state = self.claim.version.graph.tasks.get(self.claim.task_id), str(outcome.state)
        if state == "failed" and not outcome.final:
            state = state_after_failure(try_number=self.claim.try_number, max_tries=self.claim.max_tries)
        if task and state in task.mails_on and not settings.MAIL_SERVER:
            with suppress(OperationalError), closing(connection), scope(project=self.project):
                if not server_for(self.project):
                    self._log.say(not_sent_notice(self.project))

    def _masked(self, outcome: Outcome) -> Outcome:
        """All of it that people will read."""
        mask, question = self.masker.mask, outcome.question
        return replace(
            outcome,
            error=mask(outcome.error)[:4000],
            label=outcome.label and mask(outcome.label),
            links=outcome.links and {name: url and mask(url) for name, url in outcome.links.items()},
            question=question
            and replace(question, subject=mask(question.subject), body=question.body and mask(question.body)),
        )

    def _run_in(self, sandbox: Sandbox, kept: Import) -> Outcome:
        self.importing, self._has_begun = True, False
        self._get_process(sandbox, kept)
        self.importing = False
        task = self.claim.version.graph.tasks.get(self.claim.task_id)
        # The process interrupts itself on time. This is for one that ignores that.
        limit = task.timeout + wire.GRACE_SECONDS if task and task.timeout else None
        self._mark(has_begun=True)
        self._has_begun = not self.stop_reason
        try:
            outcome = self._session.order("run", Outcome, limit, **self.claim.job or {})
        except ProcessTimeoutError:
            raise ProcessError("went on past its execution_timeout, and was killed") from None
        sandbox.libraries.note(self.claim.version.file, outcome.libraries)
        if outcome.callbacks_follow:
            try:
                self._session.expect(type(None), CALLBACK_SECONDS)
            except ProcessError as error:
                self._session.drain()
                self._log.say(f"During its callbacks, the task's process {error}.")
        return outcome

    def _get_process(self, sandbox: Sandbox, kept: Import) -> None:
        """Leave the session with a process that has the DAG, forked from an earlier import if that is safe."""
        if kept.reusable:
            with kept.lock:  # Tasks that start together wait for the first one's import.
                if kept.server and kept.holds(
                    sandbox.libraries.server_for(self.claim.version.file), self.claim.vault_revision
                ):
                    self.masker.add(kept.secrets)
                    with suppress(SandboxError):
                        return self._session.fork(kept.server)
                if kept.reusable:
                    return self._import_for_all(sandbox, kept)
        self._import(sandbox, kept)
        return None

    def _import_for_all(self, sandbox: Sandbox, kept: Import) -> None:
        kept.drop()
        kept.parent = sandbox.libraries.server_for(self.claim.version.file)
        tasks = self.claim.version.spec.tasks
        try:
            kept.reusable = self._import(sandbox, kept) and (len(tasks) > 1 or self.claim.map_index >= 0)
        except (ProcessError, _BrokenFileError):
            kept.reusable = False
            raise
        if kept.reusable:
            server = kept.server = self._session.detach()
            kept.made_at, kept.secrets = time.monotonic(), frozenset(self.masker.secrets)
            kept.vault_revision = self.claim.vault_revision if self.reads else None
            self._session.fork(server)

    def _import(self, sandbox: Sandbox, kept: Import) -> bool:
        """Returns whether a fork of the process would be as good as importing again."""
        version = self.claim.version
        self._mark(has_begun=False)
        shape, kept.compared = None if kept.compared else version.shape, True
        try:
            loaded = load(self._session, sandbox, version, shape)
        except SandboxError:
            kept.compared = not shape
            raise
        if problem := loaded.problem:
            self._session.drain()
            self._log.write(problem.trace.encode())
            raise _BrokenFileError(
                f"{version.file}{f', line {problem.line}' if problem.line else ''}: {problem.message}"
            )
        if loaded.changed and shape:
            try:
                check_spec(loaded.changed)
                with scope(project=self.project):
                    run_adopt(run_pk=self.claim.run_pk, old=version, spec=loaded.changed)
            finally:
                connection.close()
            self._log.say("The file gave other tasks than when it was parsed. The run now follows the new ones.")
        return loaded.reusable and not self.has_effects

    def _save_log(self, piece: Piece) -> bool:
        try:
            db.query(_SAVE_LOG, pk=self.claim.pk, lease=self.claim.lease, **piece._asdict())
        except db.PASSING_ERRORS:
            return False
        finally:
            connection.close()
        return True


_SAVE_FIELDS = "UPDATE runs_taskinstance SET rendered = %(fields)s WHERE id = %(pk)s AND lease = %(lease)s"
_SAVE_LOG = """
WITH held AS (
    UPDATE runs_taskinstance SET log_size = %(end)s WHERE id = %(pk)s AND lease = %(lease)s
    RETURNING project_id, id, try_number
)
INSERT INTO runs_logchunk (project_id, instance_id, try_number, "end", text, file)
SELECT project_id, id, try_number, %(end)s, %(text)s, %(file)s FROM held ON CONFLICT DO NOTHING
"""
