"""Variables and Connections. A password, and anything named like a secret, goes in but never comes back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from django.db import transaction
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, Unsupported
from apps.airflow_api.bulk import Bulk
from apps.airflow_api.filters import patterns
from apps.vault import editing
from apps.vault.editing import edit, shown
from apps.vault.models import Connection, Secret, Variable
from apps.vault.services import secret_delete
from dagyard.api import validated
from dagyard.errors import InvalidError


class VariableBody(editing.VariableBody):
    team_name = Unsupported()


class ConnectionBody(editing.ConnectionBody):
    team_name = Unsupported()


class _Secrets(AirflowView):
    model: ClassVar[type[Secret]]
    body: ClassVar[type[serializers.Serializer[Any]]]
    name: ClassVar[str]

    def describe(self, secret: Secret) -> Json:
        fields = {self.name: secret.key, **shown(self.project, secret), "description": secret.description}
        if self.v1:
            return {name: value for name, value in fields.items() if name != "password"}
        return fields | {"team_name": None} | ({"is_encrypted": True} if self.model is Variable else {})

    def save(self, key: str, fields: Json, *, replace: bool) -> Json:
        return self.describe(edit(self.model, project=self.project, key=key, fields=fields, replace=replace))


class _Variables(_Secrets):
    model, name = Variable, "key"
    body: ClassVar[type[serializers.Serializer[Any]]] = VariableBody


class _Connections(_Secrets):
    model, name = Connection, "connection_id"
    body: ClassVar[type[serializers.Serializer[Any]]] = ConnectionBody


class _List(_Secrets, Bulk):
    def existing(self, entities: Mapping[str, Json]) -> set[str]:
        return set(self.model.objects.filter(key__in=list(entities)).values_list("key", flat=True))

    def store(self, key: str, fields: Json) -> None:
        edit(self.model, project=self.project, key=key, fields=fields, replace=True)

    def remove(self, key: str) -> None:
        secret_delete(self.model, project=self.project, key=key)

    def get(self, request: Request) -> Response:
        return self.page(f"{self.model.kind}s", self.model.objects.all(), self.describe)

    def post(self, request: Request) -> Response:
        fields = validated(self.body, request)
        return Response(
            self.save(fields[self.name], fields, replace=self.v1 and self.model is Variable), 200 if self.v1 else 201
        )


class _Detail(_Secrets):
    parameters = ("update_mask",)

    def find(self, key: str) -> Secret:
        if not (secret := self.model.objects.filter(key=key).first()):
            raise Http404(f"There is no {self.model.__name__} {key}.")
        return secret

    def get(self, request: Request, key: str) -> Response:
        return Response(self.describe(self.find(key)))

    def patch(self, request: Request, key: str) -> Response:
        fields = validated(self.body, request, partial=True)
        if fields.get(self.name, key) != key:
            raise InvalidError(f"The {self.name} in the body differs from the one in the path.")
        with transaction.atomic():
            self.project.lock()  # So that it cannot be deleted once it is found.
            return Response(self.save(self.find(key).key, self.masked(fields), replace=True))

    def delete(self, request: Request, key: str) -> Response:
        secret_delete(self.model, project=self.project, key=self.find(key).key)
        return Response(status=204)


class VariableList(_Variables, _List):
    events = {"POST": "post_variable", "PATCH": "bulk_variables"}
    filters = patterns(variable_key="key")
    orders = {"id": "pk", "key": "key", "description": "description"}


class VariableDetail(_Variables, _Detail):
    events = {"PATCH": "patch_variable", "DELETE": "delete_variable"}


class ConnectionList(_Connections, _List):
    events = {"POST": "post_connection", "PATCH": "bulk_connections"}
    filters = patterns(connection_id="key")
    orders = {"id": "pk", "connection_id": "key", "conn_id": "key", "description": "description"}


class ConnectionDetail(_Connections, _Detail):
    events = {"PATCH": "patch_connection", "DELETE": "delete_connection"}
