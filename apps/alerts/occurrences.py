"""How the engine says that something happened. It costs one statement, and stores nothing if nobody would be told."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Literal, NamedTuple

from apps.jobs.services import wake
from dagyard import db


class Happened(NamedTuple):
    project: int
    kind: Literal["run", "task", "files", "deployment", "sync"]
    events: tuple[str, ...]  # Those of the rules that it concerns. With none, it can only close an incident of its DAG.
    detail: str = ""
    dag: int | None = None
    subject: int | None = None
    try_number: int | None = None
    always: bool = False


def note(happenings: Iterable[Happened]) -> None:
    rows = [each._asdict() | {"detail": each.detail.replace("\0", "")} for each in happenings]
    if rows and db.query(_NOTE, rows=json.dumps(rows)):
        wake("alert")


_NOTE = """
INSERT INTO alerts_occurrence (project_id, kind, dag_pk, subject, try_number, detail)
SELECT project, kind, dag, subject, try_number, detail FROM json_to_recordset(%(rows)s::json) AS happened (
    project bigint, kind text, events text[], detail text, dag bigint, subject bigint, try_number int, always bool
) WHERE CASE
    WHEN always THEN true
    WHEN events <> '{}' THEN EXISTS (SELECT FROM alerts_rule WHERE project_id = project AND event = ANY(events))
    ELSE EXISTS (SELECT FROM alerts_incident WHERE is_open AND dag_pk = dag)
        OR EXISTS (SELECT FROM alerts_occurrence WHERE project_id = project AND dag_pk = dag AND detail <> 'success')
END
RETURNING id
"""
