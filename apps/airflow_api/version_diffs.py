"""How two versions of a DAG differ, field by field."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import Json
from apps.airflow_api.code import VersionedView
from apps.airflow_api.filters import parse
from dagyard_core.spec import DagSpec

_FIELDS = {
    "asset": "assets assets_role watchers named_assets outlets batches_events",
    "callback": "calls_back calls_back_on emails mails_on",
    "deadline": "deadlines sla",
    "dependency": "downstream trigger_rule",
    "metadata": "display_name description doc tags owners labels warnings",
    "param": "params",
    "schedule": "schedule earliest latest catchup reads_clock paused_at_first max_active_runs",
}
_CATEGORIES = {field: category for category, fields in _FIELDS.items() for field in fields.split()}


def _tree(spec: DagSpec) -> Json:
    fields: Json = json.loads(msgspec.json.encode(spec))
    return fields | {"tasks": {task["task_id"]: task for task in fields["tasks"]}}


def _differences(old: Json, new: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Each path, with the values that it has before and after."""
    for name in sorted(old.keys() | new.keys()):
        if isinstance(old.get(name), dict) and isinstance(new.get(name), dict):
            yield from _differences(old[name], new[name], (*path, name))
        elif name not in old or name not in new or old[name] != new[name]:
            yield (*path, name), {side: tree[name] for side, tree in (("before", old), ("after", new)) if name in tree}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _describe(path: tuple[str, ...], sides: Json) -> Json:
    category = _CATEGORIES.get(path[2] if path[0] == "tasks" and len(path) > 2 else path[0], "task")
    return {
        "path": "".join(f"/{part.replace('~', '~0').replace('/', '~1')}" for part in path),
        "operation": "changed" if len(sides) == 2 else "added" if "after" in sides else "removed",
        "category": category,
        "impact": "metadata" if category == "metadata" else "execution",
        "occurrence_count": 1,
        **{f"{side}_digest": _digest(sides[side]) if side in sides else None for side in ("before", "after")},
        **{f"{side}_value": value for side, value in sides.items()},
    }


class VersionDiff(VersionedView):
    _SIDES = ("base_version_number", "target_version_number")
    parameters = (*_SIDES, "max_changes")

    def get(self, request: Request, dag_id: str) -> Response:
        numbers = {
            name: parse(serializers.IntegerField(min_value=1), name, self.query.get(name, "")) for name in self._SIDES
        }
        old, new = (_tree(self.version(dag_id, number).spec) for number in numbers.values())
        found = list(_differences(old, new))
        most = self.number("max_changes", 500, minimum=1)
        return Response(
            {
                **numbers,
                "diff_schema_version": 1,
                "serializer_versions": {"base": None, "target": None},
                "mode": "observed_state",
                "values_status": "available",
                "truncated": len(found) > most,
                "total_changes": len(found),
                "changes": [_describe(*each) for each in found[:most]],
            }
        )
