"""The values that tasks keep for their later tries, or under an asset."""

from __future__ import annotations

import json
from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.assets import AssetView
from apps.airflow_api.base import Json
from apps.airflow_api.xcoms import readable
from apps.runs.models import StateEntry
from apps.runs.selectors import run_get
from apps.runs.state_store import Store
from dagyard.api import validated


class _Expiry(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> Any:
        return None if value == "default" else super().to_internal_value(value)


class StateBody(serializers.Serializer[Any]):
    value = serializers.JSONField()


class ExpiringStateBody(StateBody):
    expires_at = _Expiry(allow_null=True, default=None)


class _Stores(AssetView):
    """The path names either an asset, by `pk`, or a task instance."""

    def store(self, pk: int | None = None, **names: Any) -> Store:
        if pk is None:
            return Store(self.project, self.instance_at(**names).pk, None)
        return Store(self.project, None, f"name:{self.find(pk=pk).name}")

    def describe_entry(self, entry: StateEntry) -> Json:
        fields = {"key": entry.key, "value": readable(entry.value), "updated_at": self.date(entry.updated_at)}
        return fields if entry.asset else fields | {"expires_at": self.date(entry.expires_at)}


class StateList(_Stores):
    parameters = ("map_index", "all_map_indices")
    orders = {"key": "key"}

    def get(self, request: Request, **names: Any) -> Response:
        store = self.store(**names)
        return self.page(f"{'asset' if store.asset else 'task'}_state_store", store.live(), self.describe_entry)

    def delete(self, request: Request, **names: Any) -> Response:
        if self.flag("all_map_indices", False) and "task_id" in names:
            run = run_get(self.project, names["dag_id"], names["run_id"])
            StateEntry.objects.filter(instance__run=run, instance__task_id=names["task_id"]).delete()
        else:
            self.store(**names).entries().delete()
        return Response(status=204)


class StateDetail(_Stores):
    parameters = ("map_index",)

    def entry(self, store: Store, key: str) -> StateEntry:
        if not (entry := store.live().filter(key=key).first()):
            raise Http404(f"Nothing is stored under the key {key}.")
        return entry

    def get(self, request: Request, key: str, **names: Any) -> Response:
        return Response(self.describe_entry(self.entry(self.store(**names), key)))

    def put(self, request: Request, key: str, **names: Any) -> Response:
        store = self.store(**names)
        body = validated(StateBody if store.asset else ExpiringStateBody, request)
        store.put(key, json.dumps(body["value"]), body.get("expires_at"))
        return Response(status=204)

    def patch(self, request: Request, key: str, **names: Any) -> Response:
        entry = self.entry(store := self.store(**names), key)
        store.put(key, json.dumps(validated(StateBody, request)["value"]), entry.expires_at)
        return Response({})

    def delete(self, request: Request, key: str, **names: Any) -> Response:
        self.store(**names).entries().filter(key=key).delete()
        return Response(status=204)
