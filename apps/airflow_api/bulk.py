"""Version 2's many changes in one call. Each action happens whole or not at all."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, ClassVar

from django.db import transaction
from rest_framework import serializers
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json
from apps.audit.services import note_detail
from dagyard.api import checked, validated
from dagyard.errors import ConflictError, InvalidError, MissingError, TooLargeError

_MOST = 2000


class _Action(serializers.Serializer[Any]):
    action = serializers.ChoiceField(["create", "update", "delete"])
    entities = serializers.ListField(child=serializers.JSONField())
    action_on_existence = serializers.ChoiceField(["fail", "skip", "overwrite"], default="fail")
    action_on_non_existence = serializers.ChoiceField(["fail", "skip"], default="fail")
    update_mask = serializers.ListField(child=serializers.CharField(), allow_null=True, default=None)


class _Actions(serializers.Serializer[Any]):
    actions = serializers.ListField(child=serializers.DictField(), max_length=100)


class Bulk(AirflowView):
    body: ClassVar[type[serializers.Serializer[Any]]]
    name: ClassVar[str]  # The field that tells one from another.

    def existing(self, keys: Collection[str]) -> set[str]:
        raise NotImplementedError

    def store(self, key: str, fields: Json) -> None:
        raise NotImplementedError

    def remove(self, key: str) -> None:
        raise NotImplementedError

    def _entities(self, action: Json) -> dict[str, Json]:
        is_whole, found = action["action"] == "create", {}
        for entity in action["entities"]:
            fields = checked(
                self.body, {self.name: entity} if isinstance(entity, str) else entity, partial=not is_whole
            )
            if self.name not in fields:
                raise serializers.ValidationError({self.name: "Each entity needs one."})
            found[fields[self.name]] = fields if is_whole else self.masked(fields, action["update_mask"] or ())
        return found

    @transaction.atomic
    def _apply(self, action: Json, entities: dict[str, Json]) -> list[str]:
        self.project.lock()
        there, creates = self.existing(entities), action["action"] == "create"
        odd = there if creates else entities.keys() - there
        if odd and (policy := action["action_on_existence" if creates else "action_on_non_existence"]) == "fail":
            names = ", ".join(sorted(odd))
            raise ConflictError(f"These exist already: {names}.") if creates else MissingError(f"Not found: {names}.")
        keys = [key for key in entities if key not in odd or policy == "overwrite"]
        for key in keys:
            if action["action"] == "delete":
                self.remove(key)
            else:
                self.store(key, entities[key])
        return keys

    def patch(self, request: Request) -> Response:
        if self.v1:
            raise MethodNotAllowed("PATCH")
        actions, results = [checked(_Action, each) for each in validated(_Actions, request)["actions"]], Json()
        if sum(len(action["entities"]) for action in actions) > _MOST:
            raise TooLargeError(f"One call may change {_MOST:,} entities.")
        for action, entities in [(action, self._entities(action)) for action in actions]:
            result = results.setdefault(action["action"], {"success": [], "errors": []})
            try:
                result["success"] += self._apply(action, entities)
            except InvalidError as error:
                result["errors"].append({"error": str(error), "status_code": error.status})
        changes = (f"{action} {' '.join(result['success'])}" for action, result in results.items())
        note_detail(request._request, "; ".join(changes))
        return Response(results)
