"""Clearing and marking task instances."""

from __future__ import annotations

from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import Json, Note, Unsupported, note_field
from apps.airflow_api.instances import InstanceView, tasks_of_group
from apps.airflow_api.runs import describe_run
from apps.dags.selectors import current_version, dag_get
from apps.runs.deleting import instances_delete
from apps.runs.editing import Selection, Target, instances_clear, instances_mark, runs_around, runs_update
from apps.runs.models import DagRun, TaskInstance
from apps.runs.selectors import instance_get, run_get
from dagyard.api import validated
from dagyard.errors import ConflictError, InvalidError
from dagyard_core.states import FAILURES, TaskState

_MARKS = ["success", "failed", "skipped"]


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
    run_on_latest_version = serializers.BooleanField(allow_null=True, default=None)
    only_new = Unsupported(False)
    note = note_field()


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
    task_group_id = serializers.CharField(allow_null=True, default=None)
    prevent_running_task = serializers.BooleanField(default=False)
    task_instance_ids, whole_expansion_ids = Unsupported([]), Unsupported([])
    keep_task_state = Unsupported(False)
    include_later_loop_iterations = Unsupported(True)


class Marking(_Reach):
    new_state = serializers.ChoiceField(_MARKS, required=False, allow_null=True)
    note = note_field()
    dry_run = serializers.BooleanField(required=False)
    region_id, region_index = Unsupported(), Unsupported()


class MarkingByName(_Reach):
    task_id = serializers.CharField()
    dag_run_id = serializers.CharField(required=False)
    execution_date = serializers.DateTimeField(required=False)
    new_state = serializers.ChoiceField(_MARKS)
    dry_run = serializers.BooleanField(default=True)


def _around(run: DagRun, body: Json) -> QuerySet[DagRun]:
    return runs_around(run, past=bool(body.get("include_past")), future=bool(body.get("include_future")))


def _options(body: Json) -> dict[str, bool]:
    return {"newest_version": body["run_on_latest_version"] is not False, "dry_run": body["dry_run"]}


def _annotate(instances: list[TaskInstance], note: str | None) -> None:
    TaskInstance.objects.filter(pk__in=[each.pk for each in instances]).update(note=note)
    for each in instances:
        each.note = note


def _mark(run: DagRun, targets: list[Target], body: Json, *, dry_run: bool) -> list[TaskInstance]:
    selection = Selection(targets, bool(body.get("include_upstream")), bool(body.get("include_downstream")))
    state = TaskState(body["new_state"])
    return instances_mark(dag=run.dag, runs=_around(run, body), selection=selection, state=state, dry_run=dry_run)


def instances_change(
    own: list[TaskInstance], targets: list[Target], body: Json, *, has_note: bool, dry_run: bool
) -> list[TaskInstance]:
    """Marks the targets, and sets the note of their `own` instances. Returns those that change."""
    if not (body.get("new_state") or has_note):
        raise InvalidError("Give a new_state or a note.")
    changed = _mark(own[0].run, targets, body, dry_run=dry_run) if body.get("new_state") else []
    if has_note and not dry_run:
        _annotate([*own, *(each for each in changed if each in own)], body["note"])
    return changed if changed or dry_run else own


def runs_clear(runs: list[DagRun], body: Json) -> list[TaskInstance]:
    """They are of one DAG."""
    rows = DagRun.objects.filter(pk__in=[run.pk for run in runs])
    selection = Selection(states=FAILURES if body["only_failed"] else None)
    instances = instances_clear(dag=runs[0].dag, runs=rows, selection=selection, **_options(body))
    if body.get("note") is not None and not body["dry_run"]:
        runs_update(rows, note=body["note"])
    return instances


class MarkingView(InstanceView):
    parameters = ("map_index", "update_mask")
    is_dry = True

    def change(self, own: list[TaskInstance], targets: list[Target]) -> list[TaskInstance]:
        change = self.masked(body := validated(Marking, self.request))
        has_note = change.get("note") is not None or ("note" in change and "update_mask" in self.query)
        body["new_state"], dry_run = change.get("new_state"), self.is_dry or body.get("dry_run", self.v1)
        return instances_change(own, targets, body, has_note=has_note, dry_run=dry_run)


class MarkPreview(MarkingView):
    def patch(self, request: Request, dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> Response:
        run = run_get(self.project, dag_id, run_id)
        if "map_index" in self.query:
            map_index = self.number("map_index", -1, minimum=-1)
        own = list(run.instances.filter(task_id=task_id)) if map_index is None and not self.v1 else []
        own = own or [instance_get(run, task_id, -1 if map_index is None else map_index)]
        changed = self.change(own, [(task_id, map_index)])
        return self.one(instance_get(run, task_id, own[0].map_index)) if self.v1 else self.listing(changed)


class InstanceDetail(MarkPreview):
    events = {"PATCH": "patch_task_instance", "DELETE": "delete_task_instance"}
    is_dry = False

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> Response:
        return self.one(self.instance_at(dag_id, run_id, task_id, map_index))

    def delete(self, request: Request, **names: Any) -> Response:
        instance = self.instance_at(**names)
        self.standing.require(DEVELOP)
        instances_delete([instance])
        return Response({})


class InstanceNote(InstanceView):
    def patch(self, request: Request, **names: Any) -> Response:
        _annotate([instance := self.instance_at(**names)], validated(Note, request)["note"])
        return self.one(instance)


class MarkByName(InstanceView):
    def post(self, request: Request, dag_id: str) -> Response:
        dag, body = dag_get(self.project, dag_id), validated(MarkingByName, request)
        if ("dag_run_id" in body) == ("execution_date" in body):
            raise InvalidError("Give one of dag_run_id and execution_date.")
        which = {"run_id": body["dag_run_id"]} if "dag_run_id" in body else {"logical_date": body["execution_date"]}
        if not (run := dag.runs.filter(**which, instances__task_id=body["task_id"]).first()):
            raise Http404(f"The DAG {dag_id} has no such run with a task {body['task_id']}.")
        return self.listing(_mark(run, [(body["task_id"], None)], body, dry_run=body["dry_run"]))


class Clear(InstanceView):
    events = {"POST": "post_clear_task_instances"}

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
        targets = body["task_ids"]
        if group := body["task_group_id"]:
            targets = [*(targets or ()), *((task_id, None) for task_id in tasks_of_group(current_version(dag), group))]
        selection = Selection(
            targets,
            body["include_upstream"],
            body["include_downstream"],
            states,
            follows_markers=body["include_subdags"],
        )
        if body["prevent_running_task"] and not body["dry_run"]:
            reached = instances_clear(dag=dag, runs=runs, selection=selection, dry_run=True)
            if running := [str(each) for each in reached if each.lease]:
                raise ConflictError(f"Nothing was cleared, since these are running: {', '.join(running[:20])}.")
        cleared = instances_clear(dag=dag, runs=runs, selection=selection, **_options(body))
        if body.get("note") is not None and not body["dry_run"]:
            _annotate(cleared, body["note"])
        return self.listing(cleared)


class ClearRun(InstanceView):
    events = {"POST": "clear_dag_run"}

    def post(self, request: Request, dag_id: str, run_id: str) -> Response:
        run, body = run_get(self.project, dag_id, run_id), validated(RunClearing, request)
        instances = runs_clear([run], body)
        if body["dry_run"]:
            return self.listing(instances)
        return Response(describe_run(self, run_get(self.project, dag_id, run_id)))
