"""The host's answers to what code in a sandbox asks.

The project and the task instance come from the session that the question arrives on, never from the question.
"""

from __future__ import annotations

import functools
import inspect
import json
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from django.db import DataError, OperationalError, connection
from django_scopes import scope

from apps.projects.models import Project
from apps.runs import xcoms
from apps.runs.claims import Claim
from apps.runs.models import DagRun, TaskInstance, describe_run
from apps.vault import services as vault
from apps.vault.models import Connection, Secret, Variable
from dagyard.errors import InvalidError
from dagyard_core.masking import Masker, redact
from dagyard_core.states import TaskState
from dagyard_sandbox.errors import RefusedError

F = TypeVar("F", bound=Callable[..., Any])
# A file that sets a Variable at import would otherwise keep the files that read it parsing without a pause.
_AFTER_A_WRITE_AT_IMPORT = 30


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
        self.importing = True

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        method = getattr(type(self), op, None)
        if not hasattr(method, "is_question"):
            raise RefusedError(f"Only a running task can ask that ({op[:50]}).")
        assert method
        try:
            arguments = msgspec.structs.asdict(msgspec.json.decode(body, type=_arguments(method)))
            with scope(project=self.project):
                return method(self, **arguments)
        except (InvalidError, DataError, msgspec.DecodeError) as error:
            raise RefusedError(str(error)) from None
        except OperationalError:
            raise RefusedError("Dagyard's database did not answer.") from None
        finally:
            connection.close()  # Back to the pool: a running task holds none.

    def hear(self, output: bytes) -> None:
        """What a file prints while it is parsed is not kept."""

    def _read(self, model: type[Secret], key: str) -> Any:
        vault.check_key(model, key)
        secret = model.objects.filter(key=key).first()
        if self.importing:
            self.reads.setdefault(vault.reference(model, key), secret.revision if secret else 0)
        return secret and secret.reveal(self.project.wrapped_key)

    def _write(self, key: str) -> dict[str, Any]:
        self.has_effects = True
        self.reads.pop(vault.reference(Variable, key), None)
        return {"project": self.project, "key": key, "reparse_after": _AFTER_A_WRITE_AT_IMPORT * self.importing}

    @question
    def variable_get(self, key: str) -> str | None:
        value: str | None = self._read(Variable, key)
        self.masker.add(redact(key, value)[1] if value else ())
        return value

    @question
    def variable_set(self, key: str, value: str, description: str | None) -> None:
        self.masker.add(redact(key, value)[1])
        vault.secret_save(Variable, value=value, description=description, **self._write(key))

    @question
    def variable_delete(self, key: str) -> bool:
        return vault.secret_delete(Variable, **self._write(key))

    @question
    def connection_get(self, key: str) -> dict[str, Any] | None:
        self.has_effects = True
        fields: dict[str, Any] | None = self._read(Connection, key)
        if fields:
            self.masker.add([fields["password"] or "", *redact("", fields["extra"] or "")[1]])
        return fields


class TaskQuestions(ProjectQuestions):
    def __init__(self, claim: Claim) -> None:
        super().__init__(claim.version.project)
        self.claim = claim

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
    def previous_run(self, state: str | None) -> dict[str, Any] | None:
        if not self.claim.logical_date:
            return None
        runs = DagRun.objects.filter(dag=self.claim.version.dag_pk, logical_date__lt=self.claim.logical_date)
        run = (runs.filter(state=state) if state else runs).order_by("logical_date").last()
        return describe_run(run, self.claim.version.spec.dag_id) if run else None
