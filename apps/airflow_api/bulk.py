"""Version 2's many changes in one call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Generic, TypeVar

from django.db import transaction
from django.http import Http404
from rest_framework import serializers
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json
from apps.audit.services import note_detail
from dagyard.api import checked, validated
from dagyard.errors import ConflictError, InvalidError, MissingError, TooLargeError

T = TypeVar("T")
_MOST = 2000


class _NotAnActionError(InvalidError):
    status = 405


class _Action(serializers.Serializer[Any]):
    action = serializers.ChoiceField(["create", "update", "delete"])
    entities = serializers.ListField(child=serializers.JSONField())
    action_on_existence = serializers.ChoiceField(["fail", "skip", "overwrite"], default="fail")
    action_on_non_existence = serializers.ChoiceField(["fail", "skip"], default="fail")
    update_mask = serializers.ListField(child=serializers.CharField(), allow_null=True, default=None)


class _Actions(serializers.Serializer[Any]):
    actions = serializers.ListField(child=serializers.DictField(), max_length=100)


class Bulk(AirflowView):
    """Each action happens whole or not at all."""

    body: ClassVar[type[serializers.Serializer[Any]]]
    name: ClassVar[str]  # The field that an entity given as text stands for.
    actions: ClassVar[tuple[str, ...]] = ("create", "update", "delete")

    def identity(self, fields: Json) -> Json:
        """The fields that tell one entity from another."""
        return {self.name: fields[self.name]}

    def key(self, identity: Json) -> str:
        return ".".join(identity.values())

    def existing(self, entities: Mapping[str, Json]) -> set[str]:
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
            identity = self.identity(fields)
            found[self.key(identity)] = (
                fields if is_whole else self.masked(fields, action["update_mask"] or ())
            ) | identity
        return found

    def changes(self, action: Json, entities: dict[str, Json]) -> Iterator[str]:
        """Makes each, and then gives its key."""
        if action["action"] not in self.actions:
            raise _NotAnActionError(f"This call cannot {action['action']}. It can: {', '.join(self.actions)}.")
        there, creates = self.existing(entities), action["action"] == "create"
        odd = there if creates else entities.keys() - there
        if odd and (policy := action["action_on_existence" if creates else "action_on_non_existence"]) == "fail":
            names = ", ".join(sorted(odd))
            raise ConflictError(f"These exist already: {names}.") if creates else MissingError(f"Not found: {names}.")
        for key in (key for key in entities if key not in odd or policy == "overwrite"):
            if action["action"] == "delete":
                self.remove(key)
            else:
                self.store(key, entities[key])
            yield key

    def committed(self, changes: Iterator[str]) -> Iterable[str]:
        with transaction.atomic():
            self.project.lock()
            return list(changes)

    def patch(self, request: Request, **_: str) -> Response:
        if self.v1:
            raise MethodNotAllowed("PATCH")
        actions, results = [checked(_Action, each) for each in validated(_Actions, request)["actions"]], Json()
        if sum(len(action["entities"]) for action in actions) > _MOST:
            raise TooLargeError(f"One call may change {_MOST:,} entities.")
        for action, entities in [(action, self._entities(action)) for action in actions]:
            result = results.setdefault(action["action"], {"success": [], "errors": []})
            try:
                for key in self.committed(self.changes(action, entities)):
                    result["success"].append(key)
            except InvalidError as error:
                result["errors"].append({"error": str(error), "status_code": error.status})
        changes = (f"{action} {' '.join(result['success'])}" for action, result in results.items())
        note_detail(request._request, "; ".join(changes))
        return Response(results)


class OneByOne(Bulk, Generic[T]):
    """For DAGs, runs and task instances, whose locks one transaction could not take in order.

    An action stops at its first error, and what it has done stays.
    """

    actions: ClassVar[tuple[str, ...]] = ("update", "delete")
    found: dict[str, T]

    def find(self, fields: Json) -> T:
        raise NotImplementedError

    def existing(self, entities: Mapping[str, Json]) -> set[str]:
        self.found = {}
        for key, fields in entities.items():
            with suppress(Http404):
                self.found[key] = self.find(fields)
        return set(self.found)

    def committed(self, changes: Iterator[str]) -> Iterable[str]:
        return changes


def in_path(part: str, fields: Json, name: str) -> str:
    """An entity's DAG or run, which it must name itself where the path has `~`."""
    own = fields.get(name) or part
    if own == "~" or part not in ("~", own):
        raise InvalidError(f"Each entity needs a {name} where the path has ~, and otherwise none but the path's.")
    return own
