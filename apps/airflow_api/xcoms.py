from __future__ import annotations

import json

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, compared, containing
from apps.runs.models import DagRun, XCom
from apps.runs.selectors import instance_get, run_get
from apps.runs.xcoms import text_of


class XComView(AirflowView):
    def describe(self, xcom: XCom, run: DagRun, dag_id: str) -> Json:
        common = {
            "key": xcom.key,
            "timestamp": self.date(xcom.created_at),
            "dag_id": dag_id,
            "task_id": xcom.instance.task_id,
            "map_index": xcom.instance.map_index,
        }
        if self.v1:
            return common | {"execution_date": self.date(run.logical_date)}
        return common | {"logical_date": self.date(run.logical_date), "run_id": run.run_id}


class XComList(XComView):
    filters = {
        "xcom_key": compared("key", serializers.CharField),
        "xcom_key_pattern": containing("key"),
        "map_index": compared("instance__map_index", serializers.IntegerField),
    }
    orders = {"task_id": "instance__task_id", "key": "key", "timestamp": "created_at"}

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        xcoms = XCom.objects.filter(instance__run=run).select_related("instance").defer("value")
        if task_id != "~":
            xcoms = xcoms.filter(instance__task_id=task_id)
        return self.page("xcom_entries", xcoms, lambda xcom: self.describe(xcom, run, dag_id))


class XComDetail(XComView):
    parameters = ("map_index", "stringify", "deserialize")

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str, key: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        instance = instance_get(run, task_id, self.number("map_index", -1, minimum=-1))
        if not (xcom := instance.xcoms.filter(key=key).first()):
            raise Http404(f"The task {instance} has no XCom with the key {key}.")
        try:
            value = json.loads(text := text_of(xcom), parse_constant=str)  # JSON has no NaN, so it is given as text.
        except (ValueError, RecursionError):
            value = text
        return Response(
            self.describe(xcom, run, dag_id) | {"value": str(value) if self.flag("stringify", self.v1) else value}
        )
