"""The host's answers to what code in a sandbox asks.

The project and the task instance come from the session that the question arrives on, never from the question.
"""

from __future__ import annotations

import functools
import inspect
import json
import time
import typing
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from django.db import DataError, connection
from django.db.models import Q
from django_scopes import scope

from apps.alerts.messages import Mail
from apps.alerts.outbox import mail_from_code
from apps.assets.services import describe_event, events_behind, events_of
from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.projects.models import Project
from apps.runs import inputs, state_store, xcoms
from apps.runs.claims import Claim
from apps.runs.editing import Selection, instances_clear, instances_mark
from apps.runs.models import TaskInstance, describe_run
from apps.runs.services import run_trigger
from apps.vault import services as vault
from apps.vault.models import Connection, Secret, Variable
from apps.vault.uses import use_record
from apps.worker import lookups
from apps.worker.lookups import Query
from dagyard import db
from dagyard.errors import ConflictError, InvalidError
from dagyard.storage import StorageError
from dagyard_core.masking import Masker, redact
from dagyard_core.states import FAILURES, RunType, TaskState
from dagyard_core.timetables import Interval
from dagyard_core.wire import LONGEST_WAIT
from dagyard_sandbox.errors import RefusedError

Moment = Annotated[datetime, msgspec.Meta(tz=True)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=LONGEST_WAIT)]
S = TypeVar("S", bound=Secret)
F = TypeVar("F", bound=Callable[..., Any])
# A file that sets a Variable at import would otherwise keep the files that read it parsing without a pause.
_AFTER_A_WRITE_AT_IMPORT = 30
_OUTAGE_SECONDS = {"database": 20, "storage": 300}  # For how long a question is tried again.
_AT_MOST_ONCE = ("trigger_dag", "mail_send", "set_state")  # A commit whose answer was lost may have happened.


def question(method: F) -> F:
    """Lets the sandbox call a method. Its annotations are the check on the arguments."""
    method.is_question = True  # type: ignore[attr-defined]
    return method


@functools.cache
def _arguments(method: Callable[..., Any]) -> type[msgspec.Struct]:
    hints = typing.get_type_hints(method)
    parameters = list(inspect.signature(method).parameters.values())[1:]
    fields = [
        (each.name, hints[each.name], *([] if each.default is each.empty else [each.default])) for each in parameters
    ]
    return msgspec.defstruct(method.__name__, fields)  # type: ignore[arg-type]


class ProjectQuestions:
    """What any of a project's code may ask, at import too."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.masker = Masker()
        self.reads: dict[str, int] = {}
        self.has_effects = False  # It read a Connection or wrote something, so it must not be skipped or assumed.
        self.importing, self.stop_reason = True, ""
        self.dag_pk: int | None = None

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        method = getattr(type(self), op, None)
        if not hasattr(method, "is_question"):
            raise RefusedError(f"Only a running task can ask that ({op[:50]}).")
        assert method
        began = time.monotonic()
        while True:
            is_repeatable = True
            try:
                arguments = msgspec.structs.asdict(msgspec.json.decode(body, type=_arguments(method)))
                with scope(project=self.project):
                    if op in _AT_MOST_ONCE:
                        connection.ensure_connection()
                        is_repeatable = False
                    return method(self, **arguments)
            except (InvalidError, DataError, msgspec.DecodeError) as error:
                raise RefusedError(str(error)) from None
            except (StorageError, *db.PASSING_ERRORS) as error:
                part = "storage" if isinstance(error, StorageError) else "database"
                if not is_repeatable or self.stop_reason or time.monotonic() - began > _OUTAGE_SECONDS[part]:
                    raise RefusedError(f"Dagyard's {part} did not answer, or is full.") from None
            finally:
                connection.close()  # Back to the pool: a running task holds none.
            time.sleep(0.5)

    def hear(self, output: bytes) -> None:
        """What a file prints while it is parsed is not kept."""

    def _read(self, model: type[S], key: str) -> S | None:
        vault.check_key(model, key)
        secret = model.objects.filter(key=key).first()
        if self.importing:
            self.reads.setdefault(vault.reference(model, key), secret.revision if secret else 0)
        elif secret and self.dag_pk:
            use_record(self.project.pk, self.dag_pk, vault.reference(model, key))
        return secret

    def _write(self, key: str) -> dict[str, Any]:
        self.has_effects = True
        self.reads.pop(vault.reference(Variable, key), None)
        return {"project": self.project, "key": key, "reparse_after": _AFTER_A_WRITE_AT_IMPORT * self.importing}

    @question
    def mask(self, name: str, text: str) -> None:
        self.masker.add(redact(name, text)[1])

    @question
    def variable_get(self, key: str) -> str | None:
        if not (row := self._read(Variable, key)):
            return None
        value: str = row.reveal(self.project.wrapped_key)
        self.masker.add(redact(key, value, is_secret=row.is_secret)[1])
        return value

    @question
    def variable_set(self, key: str, value: str, description: str | None) -> None:
        row = vault.secret_save(Variable, value=value, description=description, **self._write(key))
        self.masker.add(redact(key, value, is_secret=row.is_secret)[1])

    @question
    def variable_delete(self, key: str) -> bool:
        return vault.secret_delete(Variable, **self._write(key))

    @question
    def connection_get(self, key: str) -> dict[str, Any] | None:
        self.has_effects = True
        row = self._read(Connection, key)
        fields: dict[str, Any] | None = row.reveal(self.project.wrapped_key) if row else None
        if fields:
            self.masker.add([fields["password"] or "", *redact("", fields["extra"] or "")[1]])
        return fields

    @question
    def find(self, query: Query) -> list[dict[str, Any]] | int:
        rows = lookups.find(query, reveal=self._reveal)
        self.has_effects = True
        return rows

    def _reveal(self, secret: Secret) -> Any:
        return self.variable_get(secret.key) if isinstance(secret, Variable) else self.connection_get(secret.key)

    @question
    def trigger_dag(
        self,
        dag_id: str,
        run_id: str | None,
        logical_date: Moment | None,
        conf: dict[str, Any],
        by_operator: bool,
        reset: Literal["all", "failed"] | None,
        note: str | None,
        interval: tuple[Moment, Moment] | None = None,
    ) -> dict[str, Any]:
        """Gives the run, or `problem`."""
        self.has_effects = True
        if not (dag := Dag.objects.filter(dag_id=dag_id).first()):
            return {"problem": "missing"}
        kind = (
            RunType.OPERATOR_TRIGGERED
            if by_operator and current_version(dag).deployment.dialect == 3
            else RunType.MANUAL
        )
        try:
            run = run_trigger(
                dag=dag,
                run_id=run_id,
                logical_date=logical_date,
                conf=conf,
                note=note,
                run_type=kind,
                interval=interval and Interval(*interval),
            )
        except ConflictError:
            same = dag.runs.filter(Q(run_id=run_id) | Q(logical_date=logical_date, logical_date__isnull=False))
            if not (reset and (found := same.first())):
                return {"problem": "exists"}
            selection = Selection(states=FAILURES if reset == "failed" else None)
            instances_clear(dag=dag, runs=dag.runs.filter(pk=found.pk), selection=selection)
            run = found
        return describe_run(run, dag_id)

    @question
    def mail_send(self, mail: Mail) -> str:
        if self.importing:
            raise InvalidError("Mail cannot be sent while a file is imported, which happens many times. Use a task.")
        return mail_from_code(self.project, mail, self.masker)

    @question
    def task_ids(self, dag_id: str, group: str | None) -> list[str]:
        dag = Dag.objects.filter(dag_id=dag_id).first()
        tasks = current_version(dag).spec.tasks if dag else ()
        return [task.task_id for task in tasks if group is None or group in task.groups]

    @question
    def asset_events(self, key: str) -> list[dict[str, Any]]:
        self.has_effects = True
        return [describe_event(event) for event in events_of(key)]


class TaskQuestions(ProjectQuestions):
    def __init__(self, claim: Claim) -> None:
        super().__init__(claim.version.project)
        self.claim, self.dag_pk = claim, claim.version.dag_pk

    @question
    def xcom_push(self, key: str, value: str) -> None:
        xcoms.push(self.claim, key, value)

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
        elsewhere: dict[str, Any] = {"dag_id": dag_id, "run_id": run_id, "prior": prior}
        return xcoms.pull(self.claim, task_ids=task_ids, key=key, map_indexes=map_indexes, **elsewhere)

    @question
    def result_item(self, task_id: str, mapped: bool, index: int) -> str | None:
        items = xcoms.result_items(self.claim, task_id, mapped=mapped)
        return json.dumps(items[index]) if items and 0 <= index < len(items) else None

    @question
    def result_length(self, task_id: str, mapped: bool) -> int:
        if (items := xcoms.result_items(self.claim, task_id, mapped=mapped)) is not None:
            return len(items)
        source = TaskInstance.objects.filter(run=self.claim.run_pk, task_id=task_id).first()
        return (source and source.result_length) or 0

    @question
    def map_length(self, task_id: str) -> int:
        instances = TaskInstance.objects.filter(run=self.claim.run_pk, task_id=task_id)
        last = instances.exclude(state=TaskState.REMOVED.value).order_by("map_index").last()
        return last.map_index + 1 if last else 0

    @question
    def triggering_events(self) -> list[dict[str, Any]]:
        return [describe_event(event) for event in events_behind(self.claim.run_pk)]

    @question
    def set_state(
        self,
        dag_id: str,
        run_id: str,
        task_id: str,
        map_index: int,
        state: Literal["success", "failed", "skipped"] | None,
    ) -> None:
        if not (dag := Dag.objects.filter(dag_id=dag_id).first()):
            raise InvalidError(f"There is no DAG {dag_id}.")
        which: dict[str, Any] = {
            "dag": dag,
            "runs": dag.runs.filter(run_id=run_id),
            "selection": Selection([(task_id, map_index)]),
        }
        if state:
            instances_mark(state=TaskState(state), **which)
        else:
            instances_clear(newest_version=False, **which)

    @question
    def state_get(self, asset: str | None, key: str) -> str | None:
        return state_store.get(self.claim, asset, key)

    @question
    def state_set(self, asset: str | None, key: str, value: str, seconds: Seconds | None) -> None:
        state_store.put(self.claim, asset, key, value, seconds)

    @question
    def state_delete(self, asset: str | None, key: str | None) -> None:
        state_store.entries(self.claim, asset, key).delete()

    @question
    def loop_memory(self, gate: str) -> str | None:
        return TaskInstance.objects.filter(run=self.claim.run_pk, task_id=gate).values_list("loop", flat=True).first()

    @question
    def input_defaulted(self, chosen: list[str], params: dict[str, Any]) -> dict[str, Any]:
        return inputs.answer_store(self.claim.pk, chosen, params, None)
