"""Version 2's changes to several task instances at once."""

from __future__ import annotations

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import Json
from apps.airflow_api.bulk import OneByOne, in_path
from apps.airflow_api.changes import Marking, MarkingView, instances_change
from apps.airflow_api.instances import InstanceList, tasks_of_group
from apps.dags.selectors import version_get
from apps.runs.deleting import instances_delete
from apps.runs.editing import Target
from apps.runs.models import TaskInstance
from apps.runs.selectors import run_get


class _NamedInstance(Marking):
    task_id = serializers.CharField()
    map_index = serializers.IntegerField(required=False, allow_null=True)
    dag_id = serializers.CharField(required=False, allow_null=True)
    dag_run_id = serializers.CharField(required=False, allow_null=True)
    dry_run = None  # type: ignore[assignment]


class Instances(InstanceList, OneByOne[list[TaskInstance]]):
    """With no map index, an entity stands for all of its task's instances."""

    events = {"PATCH": "bulk_task_instances"}
    body, name = _NamedInstance, "task_id"

    def identity(self, fields: Json) -> Json:
        return {
            "dag_id": in_path(self.kwargs["dag_id"], fields, "dag_id"),
            "dag_run_id": in_path(self.kwargs["run_id"], fields, "dag_run_id"),
            "task_id": fields["task_id"],
            "map_index": fields.get("map_index"),
        }

    def key(self, identity: Json) -> str:
        index = -1 if identity["map_index"] is None else identity["map_index"]
        return "{dag_id}.{dag_run_id}.{task_id}[{index}]".format(**identity, index=index)

    def find(self, fields: Json) -> list[TaskInstance]:
        own = run_get(self.project, fields["dag_id"], fields["dag_run_id"]).instances.filter(task_id=fields["task_id"])
        if not (found := list(own if fields["map_index"] is None else own.filter(map_index=fields["map_index"]))):
            raise Http404
        return found

    def store(self, key: str, fields: Json) -> None:
        own, targets = self.found[key], [(fields["task_id"], fields["map_index"])]
        instances_change(own, targets, fields, has_note=fields.get("note") is not None, dry_run=False)

    def remove(self, key: str) -> None:
        self.standing.require(DEVELOP)
        instances_delete(self.found[key])


class GroupPreview(MarkingView):
    def patch(self, request: Request, dag_id: str, run_id: str, group_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        task_ids = tasks_of_group(version_get(run.version_id), group_id)
        if not (own := list(run.instances.filter(task_id__in=task_ids))):
            raise Http404(f"The run {run_id} has no task instance in the group {group_id}.")
        targets: list[Target] = [(task_id, None) for task_id in task_ids]
        return self.listing(self.change(own, targets))


class Group(GroupPreview):
    events = {"PATCH": "patch_task_group_instances"}
    is_dry = False
