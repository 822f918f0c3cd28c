from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
from django.core.files import File
from django.core.files.storage import default_storage
from django.db.models import Q
from django.http import Http404, StreamingHttpResponse
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import AirflowView, Json, Unsupported, named
from apps.airflow_api.filters import compared, equal, parse, patterns, ranges
from apps.dags.selectors import version_get
from apps.runs.models import TaskInstance, XCom
from apps.runs.selectors import run_get
from apps.runs.xcoms import STRICT_JSON, text_of, xcom_delete, xcom_set
from dagyard.api import validated
from dagyard_core.wire import MARKS_KEY


class XComChange(serializers.Serializer[Any]):
    value = serializers.JSONField(allow_null=True)
    map_index = serializers.IntegerField(min_value=-1, default=None)
    region_id, region_index = Unsupported(), Unsupported()


class NewXCom(XComChange):
    key = serializers.CharField(trim_whitespace=False)


def readable(text: str) -> Any:
    """JSON has no NaN, so it is given as text."""
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _enclosed(head: bytes, file: File[bytes], tail: bytes) -> Iterator[bytes]:
    with file:
        yield head
        yield from file.chunks()
        yield tail


class _XComs(AirflowView):
    def instance(self, **names: Any) -> TaskInstance:
        if self.v1 and self.request.method != "GET":
            raise MethodNotAllowed(self.request.method or "")
        return self.instance_at(**names)

    def describe(self, xcom: XCom) -> Json:
        version = version_get((run := (instance := xcom.instance).run).version_id)
        common = {
            "key": xcom.key,
            "timestamp": self.date(xcom.created_at),
            "dag_id": version.spec.dag_id,
            "task_id": instance.task_id,
            "map_index": instance.map_index,
        }
        if self.v1:
            return common | {"execution_date": self.date(run.logical_date or run.run_after)}
        return common | {
            "logical_date": self.date(run.logical_date),
            "run_after": self.date(run.run_after),
            "run_id": run.run_id,
            "dag_display_name": version.display_name,
            "task_display_name": version.display_name_of(instance.task_id),
        }


def _without_internal_keys(name: str, values: list[str]) -> Q:
    return ~Q(key=MARKS_KEY) if parse(serializers.BooleanField(), name, values[-1]) else Q()


class XComList(_XComs):
    filters = {
        "xcom_key": equal("key"),
        "exclude_internal_keys": _without_internal_keys,
        **dict.fromkeys(("map_index", "map_index_filter"), compared("instance__map_index", serializers.IntegerField)),
        **patterns(xcom_key="key", task_id="instance__task_id", run_id="instance__run__run_id"),
        **patterns(dag_display_name="instance__run__dag__display_name"),
        **ranges(logical_date="instance__run__logical_date", run_after="instance__run__run_after"),
    }
    orders = {
        "task_id": "instance__task_id",
        "key": "key",
        "dag_id": "instance__run__dag__dag_id",
        "run_id": "instance__run__run_id",
        "run_after": "instance__run__run_after",
        "timestamp": "created_at",
        "map_index": "instance__map_index",
    }

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str) -> Response:
        xcoms = XCom.objects.filter(named(instance__task_id=task_id)).select_related("instance__run").defer("value")
        if "~" in (dag_id, run_id):
            xcoms = xcoms.filter(named(instance__run__dag__dag_id=dag_id, instance__run__run_id=run_id))
        else:
            xcoms = xcoms.filter(instance__run=run_get(self.project, dag_id, run_id))
        return self.page("xcom_entries", xcoms, self.describe)

    def post(self, request: Request, **names: str) -> Response:
        body = validated(NewXCom, request)
        instance = self.instance(**names, map_index=body["map_index"])
        self.standing.require(DEVELOP)  # An XCom can name a class for the task that reads it to make.
        xcom = xcom_set(instance=instance, key=body["key"], value=body["value"], replace=False)
        return Response(self.describe(xcom) | {"value": body["value"]}, 201)


class XComDetail(_XComs):
    parameters = ("map_index", "stringify", "deserialize")

    def find(self, key: str, **names: Any) -> XCom:
        if not (xcom := (instance := self.instance(**names)).xcoms.filter(key=key).first()):
            raise Http404(f"The task {instance} has no XCom with the key {key}.")
        return xcom

    def get(self, request: Request, **names: str) -> HttpResponseBase:
        xcom, as_text = self.find(**names), self.flag("stringify", self.v1)
        if xcom.file.endswith(STRICT_JSON):
            with ExitStack() as stack:
                first = (file := stack.enter_context(default_storage.open(xcom.file))).read(1)
                if first == b'"' or not as_text:
                    stack.pop_all()
                    head = msgspec.json.encode(self.describe(xcom))[:-1] + b', "value": '
                    return StreamingHttpResponse(_enclosed(head, file, b"}"), content_type="application/json")
        value = readable(text_of(xcom))
        return Response(self.describe(xcom) | {"value": str(value) if as_text else value})

    def patch(self, request: Request, **names: str) -> Response:
        body = validated(XComChange, request)
        xcom = self.find(**names, map_index=body["map_index"])
        self.standing.require(DEVELOP)
        xcom = xcom_set(instance=xcom.instance, key=xcom.key, value=body["value"], replace=True)
        return Response(self.describe(xcom) | {"value": body["value"]})

    def delete(self, request: Request, **names: str) -> Response:
        xcom_delete(self.find(**names))
        return Response(status=204)
