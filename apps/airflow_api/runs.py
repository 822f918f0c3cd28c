from __future__ import annotations

from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, PartitionKey, containing, one_of, ranges
from apps.dags.selectors import dag_get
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
    note = serializers.CharField(required=False, allow_null=True, allow_blank=True, max_length=1000)


class RunChange(serializers.Serializer[Any]):
    state = serializers.ChoiceField(["queued", "success", "failed"], required=False, allow_null=True)
    note = serializers.CharField(required=False, allow_null=True, allow_blank=True, max_length=1000)


def describe_run(view: AirflowView, run: DagRun, dag_id: str) -> Json:
    common = {
        "dag_id": dag_id,
        "dag_run_id": run.run_id,
        "run_type": run.run_type,
        "state": run.state,
        "conf": run.conf,
        "note": run.note,
        "logical_date": view.date(run.logical_date),
        "data_interval_start": view.date(run.data_interval_start),
        "data_interval_end": view.date(run.data_interval_end),
        "start_date": view.date(run.started_at),
        "end_date": view.date(run.ended_at),
    }
    if view.v1:
        return common | {"execution_date": common["logical_date"], "external_trigger": run.run_type == RunType.MANUAL}
    duration = (run.ended_at - run.started_at).total_seconds() if run.started_at and run.ended_at else None
    return common | {
        "run_after": view.date(run.run_after),
        "queued_at": view.date(run.queued_at),
        "duration": duration,
        "partition_key": run.partition_key,
        "partition_date": view.date(run.partition_date),
    }


class RunList(AirflowView):
    _DATES = {
        "logical_date": "logical_date",
        "execution_date": "logical_date",
        "start_date": "started_at",
        "end_date": "ended_at",
        "run_after": "run_after",
    }
    filters = {
        "state": one_of("state", RunState),
        "run_type": one_of("run_type", RunType),
        "run_id_pattern": containing("run_id"),
        **ranges(**_DATES),
    }
    orders = {"id": "pk", "state": "state", "run_id": "run_id", "dag_run_id": "run_id", **_DATES}

    def get(self, request: Request, dag_id: str) -> Response:
        runs = DagRun.objects.select_related("dag") if dag_id == "~" else dag_get(self.project, dag_id).runs.all()
        return self.page("dag_runs", runs, lambda run: describe_run(self, run, run.dag.dag_id))

    def post(self, request: Request, dag_id: str) -> Response:
        dag, body = dag_get(self.project, dag_id), validated(NewRun, request)
        start, end = body.get("data_interval_start"), body.get("data_interval_end")
        if bool(start) != bool(end) or (start and start > end):
            raise InvalidError(
                "Give both data_interval_start and data_interval_end, in that order of time, or neither."
            )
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
        return Response(describe_run(self, run, dag_id))


class RunDetail(AirflowView):
    parameters = ("update_mask",)

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        return Response(describe_run(self, run_get(self.project, dag_id, run_id), dag_id))

    def patch(self, request: Request, dag_id: str, run_id: str) -> Response:
        run, body = run_get(self.project, dag_id, run_id), self.masked(validated(RunChange, request))
        if "note" in body:
            DagRun.objects.filter(pk=run.pk).update(note=body["note"])
        if body.get("state"):
            run_mark(run=run, state=RunState(body["state"]))
        return self.get(request, dag_id, run_id)
