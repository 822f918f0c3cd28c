from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, compared, one_of, ranges
from apps.airflow_api.runs import describe_run
from apps.dags.selectors import dag_get
from apps.runs.editing import Selection, Target, instances_clear, instances_mark, runs_around
from apps.runs.models import DagRun, TaskInstance
from apps.runs.selectors import instance_get, run_get
from dagyard.api import validated
from dagyard.errors import InvalidError
from dagyard_core.states import FAILURES, TaskState


class _Reach(serializers.Serializer[Any]):
    include_upstream = serializers.BooleanField(default=False)
    include_downstream = serializers.BooleanField(default=False)
    include_past = serializers.BooleanField(default=False)
    include_future = serializers.BooleanField(default=False)


class _Target(serializers.Field[Target, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Target:
        match data:
            case str() if "\0" not in data:
                return data, None
            case [str(task_id), int(map_index)] if "\0" not in task_id:
                return task_id, map_index
        raise serializers.ValidationError("Give a task's id, or a pair of its id and a map index.")


class RunClearing(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=True)
    only_failed = serializers.BooleanField(default=False)
    run_on_latest_version = serializers.BooleanField(default=True)


class Clearing(_Reach, RunClearing):
    task_ids = serializers.ListField(child=_Target(), allow_null=True, default=None)
    dag_run_id = serializers.CharField(allow_null=True, default=None)
    start_date = serializers.DateTimeField(allow_null=True, default=None)
    end_date = serializers.DateTimeField(allow_null=True, default=None)
    only_failed = serializers.BooleanField(default=True)
    only_running = serializers.BooleanField(default=False)
    # The first follows ExternalTaskMarkers. A SubDagOperator that is cleared always runs its sub-DAG again.
    include_subdags = serializers.BooleanField(default=False)
    include_parentdag = serializers.BooleanField(default=False)
    # A cleared task in a run that stayed finished would never start, so runs are always reset.
    reset_dag_runs = serializers.BooleanField(default=True)


class Marking(_Reach):
    new_state = serializers.ChoiceField(["success", "failed", "skipped"])
    dry_run = serializers.BooleanField(required=False)


def _around(run: DagRun, body: Json) -> QuerySet[DagRun]:
    return runs_around(run, past=bool(body.get("include_past")), future=bool(body.get("include_future")))


class InstanceView(AirflowView):
    def describe(self, instance: TaskInstance) -> Json:
        run, started, ended = instance.run, instance.started_at, instance.ended_at
        common = {
            "dag_id": run.dag.dag_id,
            "dag_run_id": run.run_id,
            "task_id": instance.task_id,
            "map_index": instance.map_index,
            "rendered_map_index": instance.label,
            "state": instance.state,
            "try_number": instance.try_number,
            "max_tries": instance.max_tries,
            "start_date": self.date(started),
            "end_date": self.date(ended),
            "duration": (ended - started).total_seconds() if started and ended else None,
            "queued_when": self.date(instance.scheduled_at),
            "operator": instance.operator,
            "pool": instance.pool,
            "pool_slots": instance.pool_slots,
            "queue": instance.queue,
            "priority_weight": instance.priority,
            "note": instance.note,
        }
        if self.v1:
            return common | {"execution_date": self.date(run.logical_date)}
        dates = {"logical_date": self.date(run.logical_date), "run_after": self.date(run.run_after)}
        return common | dates | {"id": str(instance.pk), "state_reason": instance.error or None}

    def listing(self, instances: Sequence[TaskInstance]) -> Response:
        runs = DagRun.objects.select_related("dag").in_bulk({instance.run_id for instance in instances})
        for instance in instances:
            instance.run = runs[instance.run_id]
        return Response({"task_instances": list(map(self.describe, instances)), "total_entries": len(instances)})


class InstanceList(InstanceView):
    _DATES = {
        "logical_date": "run__logical_date",
        "execution_date": "run__logical_date",
        "start_date": "started_at",
        "end_date": "ended_at",
    }
    filters = {
        "state": one_of("state", [*TaskState, "none", "no_status"]),
        **{name: one_of(name) for name in ("pool", "queue", "task_id", "operator")},
        **{name: compared(name, serializers.IntegerField) for name in ("map_index", "try_number")},
        **ranges(**_DATES),
    }
    orders = {"id": "pk", "state": "state", "map_index": "map_index", "try_number": "try_number", **_DATES}

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        if "~" not in (dag_id, run_id):
            return self.page("task_instances", run_get(self.project, dag_id, run_id).instances.all(), self.describe)
        named = {"run__dag__dag_id": dag_id, "run__run_id": run_id}
        instances = TaskInstance.objects.filter(**{column: name for column, name in named.items() if name != "~"})
        return self.page("task_instances", instances.select_related("run__dag"), self.describe)


class InstanceDetail(InstanceView):
    def get(self, request: Request, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Response:
        return Response(self.describe(instance_get(run_get(self.project, dag_id, run_id), task_id, map_index)))

    def patch(self, request: Request, dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> Response:
        run, body = run_get(self.project, dag_id, run_id), validated(Marking, request)
        named = run.instances.filter(task_id=task_id).first() if map_index is None else None
        named = named or instance_get(run, task_id, -1 if map_index is None else map_index)
        changed = instances_mark(
            dag=run.dag,
            runs=_around(run, body),
            selection=Selection([(task_id, map_index)], body["include_upstream"], body["include_downstream"]),
            state=TaskState(body["new_state"]),
            dry_run=body.get("dry_run", self.v1),
        )
        named.refresh_from_db()
        return Response(self.describe(named)) if self.v1 else self.listing(changed or [named])


class Links(AirflowView):
    parameters = ("map_index",)

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        links = instance_get(run, task_id, self.number("map_index", -1, minimum=-1)).links or {}
        return Response(links if self.v1 else {"extra_links": links, "total_entries": len(links)})


class Clear(InstanceView):
    def post(self, request: Request, dag_id: str) -> Response:
        dag, body = dag_get(self.project, dag_id), validated(Clearing, request)
        if body["only_failed"] and body["only_running"]:
            raise InvalidError("only_failed and only_running cannot both be true, and only_failed is true by default.")
        runs = (
            _around(run_get(self.project, dag_id, body["dag_run_id"]), body) if body["dag_run_id"] else dag.runs.all()
        )
        if body["start_date"] and not body["include_past"]:
            runs = runs.filter(logical_date__gte=body["start_date"])
        if body["end_date"] and not body["include_future"]:
            runs = runs.filter(logical_date__lte=body["end_date"])
        states = FAILURES if body["only_failed"] else {TaskState.RUNNING} if body["only_running"] else None
        selection = Selection(
            body["task_ids"],
            body["include_upstream"],
            body["include_downstream"],
            states,
            follows_markers=body["include_subdags"],
        )
        options = {"newest_version": body["run_on_latest_version"], "dry_run": body["dry_run"]}
        return self.listing(instances_clear(dag=dag, runs=runs, selection=selection, **options))


class ClearRun(InstanceView):
    def post(self, request: Request, dag_id: str, run_id: str) -> Response:
        run, body = run_get(self.project, dag_id, run_id), validated(RunClearing, request)
        selection = Selection(states=FAILURES if body["only_failed"] else None)
        options = {"newest_version": body["run_on_latest_version"], "dry_run": body["dry_run"]}
        instances = instances_clear(dag=run.dag, runs=_around(run, body), selection=selection, **options)
        if body["dry_run"]:
            return self.listing(instances)
        return Response(describe_run(self, run_get(self.project, dag_id, run_id), dag_id))
