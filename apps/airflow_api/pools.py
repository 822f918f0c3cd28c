from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, Unsupported
from apps.airflow_api.bulk import Bulk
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
    team_name = Unsupported()


class PoolChange(PoolBody):
    pool = serializers.CharField(allow_null=True)


class _Pools(AirflowView):
    def describe(self, pool: Pool, slots: Counter[tuple[str, str]]) -> Json:
        running, deferred = slots[pool.name, "running"], slots[pool.name, "deferred"]
        occupied = running + deferred * pool.include_deferred
        return {
            **{name: getattr(pool, name) for name in ("name", "slots", "description", "include_deferred")},
            **({} if self.v1 else {"team_name": None}),
            "occupied_slots": occupied,
            "running_slots": running,
            "queued_slots": 0,
            "scheduled_slots": slots[pool.name, "scheduled"],
            "deferred_slots": deferred,
            "open_slots": -1 if pool.slots < 0 else pool.slots - occupied,
        }


class PoolList(_Pools, Bulk):
    events = {"POST": "post_pool", "PATCH": "bulk_pools"}
    body, name = PoolBody, "name"
    parameters = ("pool_name_pattern", "pool_name_prefix_pattern")
    orders = dict.fromkeys(("name", "pool", "id"), "name")

    def get(self, request: Request) -> Response:
        slots, every = pools.slots_by_state(), pools.pools_of(self.project)
        return self.page_of("pools", [self.describe(every[name], slots) for name in self.matching("pool_name", every)])

    def post(self, request: Request) -> Response:
        pool = pools.pool_save(Pool(project=self.project, **validated(PoolBody, request)))
        return Response(self.describe(pool, pools.slots_by_state()), 200 if self.v1 else 201)

    def existing(self, entities: Mapping[str, Json]) -> set[str]:
        self._every = pools.pools_of(self.project)
        return self._every.keys() & entities.keys()

    def store(self, key: str, fields: Json) -> None:
        vars(pool := self._every.get(key) or Pool(project=self.project)).update(fields)
        pools.pool_save(pool)

    def remove(self, key: str) -> None:
        pools.pool_delete(self._every[key])


class PoolDetail(_Pools):
    events = {"PATCH": "patch_pool", "DELETE": "delete_pool"}
    parameters = ("update_mask",)

    def find(self, name: str) -> Pool:
        if not (pool := pools.pools_of(self.project).get(name)):
            raise Http404(f"There is no pool {name}.")
        return pool

    def get(self, request: Request, name: str) -> Response:
        return Response(self.describe(self.find(name), pools.slots_by_state()))

    def patch(self, request: Request, name: str) -> Response:
        pool, fields = self.find(name), self.masked(validated(PoolChange, request, partial=True))
        if {fields.pop("name", name), fields.pop("pool", None) or name} != {name}:
            raise InvalidError("A pool cannot be renamed, since tasks name it.")
        vars(pool).update(fields)
        return Response(self.describe(pools.pool_save(pool), pools.slots_by_state()))

    def delete(self, request: Request, name: str) -> Response:
        pools.pool_delete(self.find(name))
        return Response(status=204)
