from __future__ import annotations

from typing import Any

from django.db.models import Q
from django.db.models.functions import Greatest
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import AirflowView, Json, Note, PartitionKey, Unsupported, note_field, nulls
from apps.airflow_api.dags import describe_version
from apps.airflow_api.filters import DURATION, compared, like, of_commit, one_of, patterns, ranges, tagged
from apps.assets.models import Arrival
from apps.audit.services import note_subject
from apps.dags.models import Dag
from apps.dags.selectors import dag_get, version_get
from apps.runs.deleting import runs_delete
from apps.runs.editing import run_mark
from apps.runs.models import DagRun
from apps.runs.selectors import run_get
from apps.runs.services import run_trigger
from dagyard.api import validated
from dagyard.errors import InvalidError
from dagyard_core.states import RunState, RunType
from dagyard_core.timetables import Interval


class NewRun(serializers.Serializer[Any]):
    dag_run_id = serializers.CharField(required=False, allow_null=True)
    logical_date = serializers.DateTimeField(required=False, allow_null=True)
    execution_date = serializers.DateTimeField(required=False, allow_null=True)
    data_interval_start = serializers.DateTimeField(required=False, allow_null=True)
    data_interval_end = serializers.DateTimeField(required=False, allow_null=True)
    run_after = serializers.DateTimeField(required=False, allow_null=True)
    partition_key = PartitionKey()
    conf = serializers.DictField(required=False, allow_null=True)
    note = note_field()
    bundle_version = Unsupported()
    drain_dag = Unsupported(False)


class RunChange(serializers.Serializer[Any]):
    state = serializers.ChoiceField(["queued", "success", "failed"], required=False, allow_null=True)
    note = note_field()


_UPDATED_AT = Greatest("queued_at", "started_at", "ended_at")
_CAUSES = {
    "scheduled": "timetable",
    "backfill": "backfill",
    "operator_triggered": "operator",
    "asset_triggered": "asset",
    "dataset_triggered": "asset",
}
# Each version's name for a type that only the other has.
_IN_V1, _IN_V2 = (
    {"asset_triggered": "dataset_triggered", "operator_triggered": "manual"},
    {"dataset_triggered": "asset_triggered"},
)


def describe_run(view: AirflowView, run: DagRun) -> Json:
    version = version_get(run.version_id)
    common = {
        "dag_id": version.spec.dag_id,
        "dag_run_id": run.run_id,
        "run_type": (_IN_V1 if view.v1 else _IN_V2).get(run.run_type, run.run_type),
        "state": run.state,
        "conf": run.conf,
        "note": run.note,
        "logical_date": view.date(run.logical_date),
        "data_interval_start": view.date(run.data_interval_start),
        "data_interval_end": view.date(run.data_interval_end),
        "last_scheduling_decision": None,
        **view.span(run.started_at, run.ended_at),
    }
    if view.v1:
        del common["duration"]
        return common | {"execution_date": common["logical_date"], "external_trigger": common["run_type"] == "manual"}
    described = describe_version(version)
    return common | {
        **nulls("triggering_user_name"),
        "run_after": view.date(run.run_after),
        "queued_at": view.date(run.queued_at),
        "partition_key": run.partition_key,
        "partition_date": view.date(run.partition_date),
        "triggered_by": _CAUSES.get(run.run_type),
        "dag_display_name": version.display_name,
        "dag_versions": [described],
        "bundle_version": described["bundle_version"],
    }


def trigger(view: AirflowView, dag: Dag) -> Response:
    body = validated(NewRun, view.request)
    start, end = body.get("data_interval_start"), body.get("data_interval_end")
    if bool(start) != bool(end) or (start and start > end):
        raise InvalidError("Give both data_interval_start and data_interval_end, in that order of time, or neither.")
    run = run_trigger(
        dag=dag,
        run_id=body.get("dag_run_id"),
        logical_date=body.get("logical_date") or body.get("execution_date"),
        interval=Interval(start, end) if start and end else None,
        run_after=body.get("run_after"),
        conf=body.get("conf"),
        note=body.get("note"),
        partition_key=body.get("partition_key"),
    )
    note_subject(view.request._request, dag_id=dag.dag_id, run_id=run.run_id)
    return Response(describe_run(view, run))


def run_change(run: DagRun, change: Json) -> None:
    if "note" in change:
        DagRun.objects.filter(pk=run.pk).update(note=change["note"])
    if change.get("state"):
        run_mark(run=run, state=RunState(change["state"]))


def _consuming(name: str, values: list[str]) -> Q:
    of_asset = like("event__asset__name")(name, values) | like("event__asset__uri")(name, values)
    return Q(pk__in=Arrival.objects.filter(of_asset, run__isnull=False).values("run")) if values[-1] else Q()


def _of_type(name: str, values: list[str]) -> Q:
    also = [old for old, new in _IN_V2.items() if new in values]
    return one_of("run_type", [*RunType, "asset_materialization"])(name, values + also)


class _Lists(AirflowView):
    _RANGED = {
        "logical_date": "logical_date",
        "execution_date": "logical_date",
        "start_date": "started_at",
        "end_date": "ended_at",
        **{name: name for name in ("run_after", "partition_date", "duration", "updated_at")},
    }
    parameters = ("fields", "cursor", "tags", "tags_match_mode")
    filters = {
        "state": one_of("state", RunState),
        "run_type": _of_type,
        "dag_ids": one_of("dag__dag_id"),
        "dag_version": compared("version__deployment__number", serializers.IntegerField),
        "bundle_version": of_commit("version__deployment"),
        "consuming_asset_pattern": _consuming,
        "conf_contains": lambda _, values: Q(conf__contains=values[-1]),
        **patterns(run_id="run_id", dag_id="dag__dag_id", partition_key="partition_key"),
        **ranges(**_RANGED),
    }
    orders = {
        "id": "pk",
        "state": "state",
        "dag_id": "dag__dag_id",
        "run_id": "run_id",
        "dag_run_id": "run_id",
        **_RANGED,
    }

    def runs(self, dag_id: str) -> Response:
        runs = DagRun.objects.all() if dag_id == "~" else DagRun.objects.filter(dag=dag_get(self.project, dag_id))
        runs = self.computing(runs.filter(tagged("dag__tags", self.query)), duration=DURATION, updated_at=_UPDATED_AT)
        return self.page("dag_runs", runs, lambda run: describe_run(self, run))


class RunBatch(_Lists):
    def post(self, request: Request, dag_id: str) -> Response:
        self.use_body_as_query(states="state")
        return self.runs(dag_id)


class RunList(_Lists):
    def get(self, request: Request, dag_id: str) -> Response:
        return self.runs(dag_id)

    def post(self, request: Request, dag_id: str) -> Response:
        return trigger(self, dag_get(self.project, dag_id))


class RunDetail(AirflowView):
    events = {"PATCH": "patch_dag_run", "DELETE": "delete_dag_run"}
    parameters = ("update_mask", "fields")

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        return Response(self.chosen(describe_run(self, run_get(self.project, dag_id, run_id))))

    def patch(self, request: Request, dag_id: str, run_id: str) -> Response:
        run_change(run_get(self.project, dag_id, run_id), self.masked(validated(RunChange, request)))
        return self.get(request, dag_id, run_id)

    def delete(self, request: Request, dag_id: str, run_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        self.standing.require(DEVELOP)
        runs_delete(run.dag_id, [run.pk])
        return Response(status=204)


class RunNote(AirflowView):
    def patch(self, request: Request, dag_id: str, run_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        run.note = validated(Note, request)["note"]
        run.save(update_fields=["note"])
        return Response(describe_run(self, run))
