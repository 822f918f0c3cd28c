"""Variables and Connections as pages and the API show and change them. A secret goes in but never comes back."""

from __future__ import annotations

import json
from typing import Any

from django.db import transaction
from rest_framework import serializers

from apps.projects.models import Project
from apps.vault.models import Connection, Secret, Variable
from apps.vault.services import secret_save
from dagyard.api import Json, load_json
from dagyard.errors import InvalidError
from dagyard_core import connections
from dagyard_core.masking import MASK, redact, unredact


def _text() -> serializers.CharField:
    return serializers.CharField(required=False, allow_null=True, allow_blank=True, trim_whitespace=False)


class VariableBody(serializers.Serializer[Any]):
    key = serializers.CharField()
    value = serializers.JSONField()
    description = _text()
    is_secret = serializers.BooleanField(required=False)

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
        if extra and not isinstance(load_json(extra, "The extra"), dict):
            raise serializers.ValidationError("It must be a JSON object.")
        return extra


def shown(project: Project, secret: Secret) -> Json:
    value = secret.reveal(project.wrapped_key)
    if isinstance(secret, Variable):
        return {"value": redact(secret.key, value, is_secret=secret.is_secret)[0]}
    hidden = {"password": value["password"] and MASK, "extra": value["extra"] and redact("", value["extra"])[0]}
    return dict(value | hidden)


def connection_value(fields: Json, old: Json | None) -> Json:
    old = old or dict.fromkeys(Connection.FIELDS)
    value: Json = {name: fields.get(name, old[name]) for name in Connection.FIELDS}
    if connections.extras(value["extra"]).get(connections.TUNNEL) and not (value["host"] and value["port"]):
        raise InvalidError(
            "A Connection with an SSH tunnel needs a host and a port, as the SSH server would name them."
        )
    try:
        return value | {name: value[name] and unredact(name, value[name], old[name]) for name in ("password", "extra")}
    except ValueError as error:
        raise InvalidError(str(error)) from None


@transaction.atomic
def edit(model: type[Secret], *, project: Project, key: str, fields: Json, replace: bool) -> Secret:
    """Fields that are left out stay as they are, and so does a secret whose mask is sent back."""
    project.lock()  # Or one of two edits to different fields could be lost.
    row = model.objects.filter(key=key).first()
    value = old = row.reveal(project.wrapped_key) if row else None
    try:
        if model is Connection:
            value = connection_value(fields, old)
        elif "value" in fields:
            value = unredact(key, fields["value"], old, is_secret=getattr(row, "is_secret", False))
    except ValueError as error:
        raise InvalidError(str(error)) from None
    more = {"description": fields.get("description"), "is_secret": fields.get("is_secret", False), "replace": replace}
    return secret_save(model, project=project, key=key, value=value, **more)


@transaction.atomic
def connections_add_implied(project: Project) -> None:
    """Stores those that every project has without storing them, so that they can be seen and changed."""
    project.lock()
    for key, fields in connections.IMPLIED.items():
        if not Connection.objects.filter(key=key).exists():
            edit(Connection, project=project, key=key, fields=fields, replace=False)
