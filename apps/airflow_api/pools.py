from __future__ import annotations

from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json
from apps.runs import pools
from apps.runs.models import Pool
from dagyard.api import validated
from dagyard.errors import InvalidError
from dagyard_core import limits


class PoolBody(serializers.Serializer[Any]):
    name = serializers.CharField(max_length=limits.ID_LENGTH)
    slots = serializers.IntegerField(min_value=-1, max_value=limits.INTEGER)
    description = serializers.CharField(required=False, allow_null=True, allow_blank=True)
    include_deferred = serializers.BooleanField(required=False)


def _describe(pool: Pool, taken: dict[str, int]) -> Json:
    used = taken.get(pool.name, 0)
    return {
        **{name: getattr(pool, name) for name in ("name", "slots", "description", "include_deferred")},
        "occupied_slots": used,
        "running_slots": used,
        "queued_slots": 0,
        "open_slots": -1 if pool.slots < 0 else pool.slots - used,
    }


class PoolList(AirflowView):
    parameters = ("limit", "offset")

    def get(self, request: Request) -> Response:
        every, taken, offset = pools.pools_of(self.project), pools.slots_taken(), self.number("offset", 0)
        page = list(every.values())[offset : offset + self.number("limit", len(every))]
        return Response({"pools": [_describe(pool, taken) for pool in page], "total_entries": len(every)})

    def post(self, request: Request) -> Response:
        pool = pools.pool_save(Pool(project=self.project, **validated(PoolBody, request)))
        return Response(_describe(pool, pools.slots_taken()), 200 if self.v1 else 201)


class PoolDetail(AirflowView):
    parameters = ("update_mask",)

    def find(self, name: str) -> Pool:
        if not (pool := pools.pools_of(self.project).get(name)):
            raise Http404(f"There is no pool {name}.")
        return pool

    def get(self, request: Request, name: str) -> Response:
        return Response(_describe(self.find(name), pools.slots_taken()))

    def patch(self, request: Request, name: str) -> Response:
        pool, fields = self.find(name), self.masked(validated(PoolBody, request, partial=True))
        if fields.get("name", name) != name:
            raise InvalidError("A pool cannot be renamed, since tasks name it.")
        vars(pool).update(fields)
        return Response(_describe(pools.pool_save(pool), pools.slots_taken()))

    def delete(self, request: Request, name: str) -> Response:
        pools.pool_delete(self.find(name))
        return Response(status=204)
