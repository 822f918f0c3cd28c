"""Reads and writes of XComs, by a running task or by hand."""

from __future__ import annotations

import functools
import json
from contextlib import suppress
from typing import Any
from uuid import uuid4

import msgspec
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from apps.runs.claims import Claim
from apps.runs.models import DagRun, TaskInstance, XCom
from dagyard import db
from dagyard.errors import ConflictError, InvalidError
from dagyard.storage import may_delete_files
from dagyard_core import limits

RETURN_KEY = "return_value"
STRICT_JSON = ".json"  # Ends the name of a file that can be put into a reply as it is.
IN_A_ROW = 256 * 1024  # A larger one is a file in storage.


def _stored(project_pk: int, key: str, value: str) -> tuple[str, str]:
    """What its row holds: the value, or else a file's name."""
    if not 0 < len(key) <= limits.KEY_LENGTH or "\0" in key:
        raise InvalidError(f"An XCom's key must have 1 to {limits.KEY_LENGTH} characters, and no NUL.")
    if len(value) > limits.XCOM_BYTES:
        raise InvalidError(f"The XCom is {len(value):,} bytes; the limit is {limits.XCOM_BYTES:,}.")
    if len(value) <= IN_A_ROW:
        return value, ""
    content, ending = value.encode(), ".txt"
    with suppress(msgspec.DecodeError, RecursionError):  # It is a tenant's text, and NaN is no JSON.
        msgspec.json.decode(content, type=msgspec.Raw)
        ending = STRICT_JSON
    return "", default_storage.save(f"{project_pk}/xcoms/{uuid4().hex}{ending}", ContentFile(content))


def push(claim: Claim, key: str, value: str) -> None:
    value, file = _stored(claim.version.project.pk, key, value)
    if not db.query(_PUSH, pk=claim.pk, lease=claim.lease, key=key, value=value, file=file):
        if file:
            default_storage.delete(file)
        raise InvalidError("This try is over, so it can push no XCom.")


def _note_edit(instance: TaskInstance, key: str, length: int | None) -> None:
    """It locks the run, and makes the engine read it afresh."""
    DagRun.objects.filter(pk=instance.run_id).update(edits=F("edits") + 1, revision=F("revision") + 1)
    if key == RETURN_KEY:
        TaskInstance.objects.filter(pk=instance.pk).update(result_length=length)


@transaction.atomic
def xcom_set(*, instance: TaskInstance, key: str, value: Any, replace: bool) -> XCom:
    items = value
    if isinstance(value, dict) and "__classname__" in value:
        items = value.get("__data__") if value["__classname__"] in _COLLECTIONS else None
    _note_edit(instance, key, len(items) if isinstance(items, list | dict) else -1)
    if not replace and instance.xcoms.filter(key=key).exists():
        raise ConflictError(f"The task {instance} already has an XCom with the key {key}.")
    text, file = _stored(instance.project_id, key, json.dumps(value))
    fields = {"project_id": instance.project_id, "value": text, "file": file, "created_at": timezone.now()}
    return instance.xcoms.update_or_create(key=key, defaults=fields)[0]


@transaction.atomic
def xcom_delete(xcom: XCom) -> None:
    _note_edit(xcom.instance, xcom.key, None)
    xcom.delete()


def text_of(xcom: Any) -> str:
    """Of an XCom, or of a row with its columns."""
    if not xcom.file:
        return str(xcom.value)
    with default_storage.open(xcom.file) as file:
        return bytes(file.read()).decode()


@transaction.atomic
def litter_sweep() -> bool:
    """Deletes some files, unless a backup is being made. Returns whether there were any."""
    for row in (rows := db.query(_SWEEP) if may_delete_files() else []):
        default_storage.delete(row.file)
    return bool(rows)


def pull(
    claim: Claim,
    *,
    task_ids: list[str] | None,
    key: str | None,
    map_indexes: list[int] | None = None,
    dag_id: str | None = None,
    run_id: str | None = None,
    prior: bool = False,
) -> list[tuple[str, int, str]]:
    """Each match as (task, map index, value), the newest first. With `prior`, from the newest run that has one."""
    run_pks = [claim.run_pk]
    assert claim.job
    if prior or run_id not in (None, claim.job["run"]["run_id"]) or dag_id not in (None, claim.version.spec.dag_id):
        found = db.query(
            _PRIOR_RUNS if prior and claim.logical_date else _NAMED_RUN,
            project=claim.version.deployment.project_id,
            dag_id=dag_id or claim.version.spec.dag_id,
            run_id=run_id or claim.job["run"]["run_id"],
            date=claim.logical_date,
            tasks=task_ids,
            key=key,
        )
        run_pks = [row.id for row in found]
    statement = _PULL.format(tasks=_ANY_TASK if task_ids is None else _SOME_TASKS)
    rows = db.query(statement, runs=run_pks, tasks=task_ids, key=key, indexes=map_indexes)
    newest: dict[tuple[str, int], Any] = {}
    for row in rows:
        newest.setdefault((row.task_id, row.map_index), row)
    return [(*place, text_of(row)) for place, row in newest.items()]


def result_items(claim: Claim, task_id: str, *, mapped: bool) -> list[Any] | None:
    """What mapping over a task's result gives, or None if only the sandbox can tell."""
    return _items(claim.run_pk, claim.run_edits, task_id, mapped)


# A result changes only when its task is cleared, which counts as an edit of the run.
@functools.lru_cache(maxsize=16)
def _items(run_pk: int, run_edits: int, task_id: str, mapped: bool) -> list[Any] | None:
    rows = db.query(_PULL.format(tasks=_SOME_TASKS), runs=[run_pk], tasks=[task_id], key=RETURN_KEY, indexes=None)
    try:
        values = [json.loads(text_of(row)) for row in sorted(rows, key=lambda row: row.map_index)]
    except (ValueError, RecursionError):
        return None
    if mapped or not values:
        return values
    if isinstance(values[0], dict) and "__classname__" not in values[0]:
        return [{"__classname__": "builtins.tuple", "__data__": pair} for pair in values[0].items()]
    if isinstance(values[0], dict) and values[0]["__classname__"] in _COLLECTIONS:
        values = [values[0].get("__data__")]
    return values[0] if isinstance(values[0], list) else None


_COLLECTIONS = ("builtins.tuple", "builtins.set", "builtins.frozenset")

_PUSH = """
INSERT INTO runs_xcom (project_id, instance_id, key, value, file, created_at)
SELECT project_id, id, %(key)s, %(value)s, %(file)s, now() FROM runs_taskinstance
WHERE id = %(pk)s AND lease = %(lease)s FOR SHARE
ON CONFLICT (instance_id, key) DO UPDATE
SET value = excluded.value, file = excluded.file, created_at = excluded.created_at
RETURNING id
"""

_NAMED_RUN = """
SELECT run.id FROM runs_dagrun run JOIN dags_dag dag ON dag.id = run.dag_id
WHERE dag.project_id = %(project)s AND dag.dag_id = %(dag_id)s AND run.run_id = %(run_id)s
"""

_PRIOR_RUNS = """
SELECT newest.id FROM unnest(coalesce(%(tasks)s::text[], ARRAY[NULL])) wanted (task_id), LATERAL (
    SELECT run.id FROM runs_dagrun run
    WHERE run.dag_id = (SELECT id FROM dags_dag WHERE project_id = %(project)s AND dag_id = %(dag_id)s)
        AND run.logical_date <= %(date)s AND EXISTS (
            SELECT FROM runs_taskinstance ti JOIN runs_xcom xcom ON xcom.instance_id = ti.id
            WHERE ti.run_id = run.id AND ti.task_id = coalesce(wanted.task_id, ti.task_id)
                AND xcom.key = coalesce(%(key)s::text, xcom.key)
        )
    ORDER BY run.logical_date DESC LIMIT 1
) newest
"""

_ANY_TASK, _SOME_TASKS = "true", "ti.task_id = ANY(%(tasks)s::text[])"
_PULL = """
SELECT ti.task_id, ti.map_index, xcom.value, xcom.file
FROM runs_taskinstance ti, LATERAL (
    SELECT value, file, created_at FROM runs_xcom WHERE instance_id = ti.id AND key = coalesce(%(key)s::text, key)
    ORDER BY created_at DESC LIMIT 1
) xcom
WHERE ti.run_id = ANY(%(runs)s::bigint[]) AND {tasks} AND ti.state IS DISTINCT FROM 'removed'
    AND (%(indexes)s::int[] IS NULL OR ti.map_index = ANY(%(indexes)s::int[]))
ORDER BY (SELECT logical_date FROM runs_dagrun WHERE id = ti.run_id) DESC, xcom.created_at DESC
"""

_SWEEP = """
DELETE FROM runs_litter
WHERE id = ANY(ARRAY(SELECT id FROM runs_litter WHERE due_at <= now() LIMIT 10 FOR UPDATE SKIP LOCKED)) RETURNING file
"""
