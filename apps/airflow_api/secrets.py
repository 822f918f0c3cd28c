"""Variables and Connections. A password, and anything named like a secret, goes in but never comes back."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from django.db import transaction
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, containing
from apps.vault.models import Connection, Secret, Variable
from apps.vault.services import secret_delete, secret_save
from dagyard.api import validated
from dagyard.errors import InvalidError
from dagyard_core.masking import MASK, redact, unredact


def _text() -> serializers.CharField:
    return serializers.CharField(required=False, allow_null=True, allow_blank=True, trim_whitespace=False)


class VariableBody(serializers.Serializer[Any]):
    key = serializers.CharField()
    value = serializers.JSONField()
    description = _text()

    def validate_value(self, value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)


class ConnectionBody(serializers.Serializer[Any]):
    connection_id = serializers.RegexField(r"\A[\w.-]+\Z")
    conn_type = serializers.CharField()
    description = _text()
    host = _text()
    login = _text()
    password = _text()
    schema = _text()
    port = serializers.IntegerField(required=False, allow_null=True, min_value=0, max_value=65535)
    extra = _text()

    def validate_extra(self, extra: str | None) -> str | None:
        try:
            if extra and not isinstance(json.loads(extra), dict):
                raise serializers.ValidationError("It must be a JSON object.")
        except (ValueError, RecursionError) as error:
            raise serializers.ValidationError(f"It is not valid JSON: {error}.") from None
        return extra


class _Secrets(AirflowView):
    model: ClassVar[type[Secret]]
    body: ClassVar[type[serializers.Serializer[Any]]]
    name: ClassVar[str]

    def shown(self, key: str, value: Any) -> Json:
        raise NotImplementedError

    def merged(self, key: str, fields: Json, old: Any) -> Any:
        """The value to store. Where a client sends back a mask that it was shown, the secret stays."""
        raise NotImplementedError

    def describe(self, secret: Secret) -> Json:
        shown = self.shown(secret.key, secret.reveal(self.project.wrapped_key))
        return {self.name: secret.key, **shown, "description": secret.description}

    def save(self, key: str, fields: Json, old: Secret | None) -> Json:
        value = self.merged(key, fields, old and old.reveal(self.project.wrapped_key))
        options: Json = {"description": fields.get("description"), "replace": old is not None or self.overwrites}
        return self.describe(secret_save(self.model, project=self.project, key=key, value=value, **options))

    @property
    def overwrites(self) -> bool:
        return False


class _Variables(_Secrets):
    model, body, name = Variable, VariableBody, "key"

    def shown(self, key: str, value: str) -> Json:
        return {"value": redact(key, value)[0]} | ({} if self.v1 else {"is_encrypted": True})

    def merged(self, key: str, fields: Json, old: str | None) -> str | None:
        return unredact(key, fields["value"], old) if "value" in fields else old

    @property
    def overwrites(self) -> bool:
        return self.v1


class _Connections(_Secrets):
    model, body, name = Connection, ConnectionBody, "connection_id"

    def shown(self, key: str, value: Json) -> Json:
        shown = value | {
            "password": value["password"] and MASK,
            "extra": value["extra"] and redact("", value["extra"])[0],
        }
        return {name: each for name, each in shown.items() if not (self.v1 and name == "password")}

    def merged(self, key: str, fields: Json, old: Json | None) -> Json:
        old = old or dict.fromkeys(Connection.FIELDS)
        value: Json = {name: fields.get(name, old[name]) for name in Connection.FIELDS}
        return value | {name: value[name] and unredact(name, value[name], old[name]) for name in ("password", "extra")}


class _List(_Secrets):
    def get(self, request: Request) -> Response:
        return self.page(f"{self.model.kind}s", self.model.objects.all(), self.describe)

    def post(self, request: Request) -> Response:
        fields = validated(self.body, request)
        return Response(self.save(fields[self.name], fields, None), 200 if self.v1 else 201)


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
            self.project.lock()  # Or one of two edits to different fields could be lost.
            return Response(self.save(key, self.masked(fields), self.find(key)))

    def delete(self, request: Request, key: str) -> Response:
        secret_delete(self.model, project=self.project, key=self.find(key).key)
        return Response(status=204)


class VariableList(_Variables, _List):
    filters = {"variable_key_pattern": containing("key")}
    orders = {"id": "pk", "key": "key"}


class VariableDetail(_Variables, _Detail):
    pass


class ConnectionList(_Connections, _List):
    filters = {"connection_id_pattern": containing("key")}
    orders = {"id": "pk", "connection_id": "key"}


class ConnectionDetail(_Connections, _Detail):
    pass
