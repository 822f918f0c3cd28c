"""The calls under /connections that are not about one stored Connection."""

from __future__ import annotations

import secrets
from typing import Any

from django.core.cache import cache
from django.http import Http404
from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import Unsupported
from apps.airflow_api.secrets import ConnectionBody, ConnectionDetail
from apps.vault.editing import connections_add_implied
from apps.vault.models import Connection
from apps.vault.trials import connection_try, unsaved_connection_try
from dagyard.api import error_body, sentences, validated

_KEPT_SECONDS = 3600


class _Trial(ConnectionBody):
    conn_type = serializers.CharField(required=False, allow_null=True)


class _QueuedTrial(ConnectionBody):
    commit_on_success = serializers.BooleanField(default=False)
    executor, queue = Unsupported(), Unsupported()


class Test(ConnectionDetail):
    """Each of these also serves a Connection that has its path's name."""

    def post(self, request: Request, **_: Any) -> Response:
        fields = {name: value for name, value in validated(_Trial, request).items() if value is not None}
        if fields.keys() == {"connection_id"}:
            worked, words = connection_try(self.project, self.find(fields["connection_id"]).key)
        elif "conn_type" in fields:
            worked, words = unsaved_connection_try(self.project, fields)
        else:
            raise serializers.ValidationError({"conn_type": "Give it, or else nothing but connection_id."})
        return Response({"status": worked, "message": words})


class QueuedTest(ConnectionDetail):
    """The test has ended by the time it answers, so the first poll has the outcome."""

    def handle_exception(self, exc: Exception) -> Response:
        """Airflow's schema gives this one call no list of faults."""
        if isinstance(exc, serializers.ValidationError) and self.request.method == "POST":
            return Response(error_body(422, sentences(exc.detail)), 422)
        return super().handle_exception(exc)

    def _kept_as(self, token: str) -> str:
        return f"connection-test:{self.project.pk}:{token}"

    def post(self, request: Request, **_: Any) -> Response:
        fields, now = validated(_QueuedTrial, request), timezone.now()
        worked, words = unsaved_connection_try(self.project, fields)
        if worked and fields["commit_on_success"]:
            self.save(fields["connection_id"], dict.fromkeys(Connection.FIELDS) | fields, replace=True)
        token, state = secrets.token_hex(16), "success" if worked else "failed"
        reply = {"token": token, "connection_id": fields["connection_id"], "state": state}
        cache.set(self._kept_as(token), reply | {"result_message": words, "created_at": self.date(now)}, _KEPT_SECONDS)
        return Response(reply, 202)

    def get(self, request: Request, key: str) -> Response:
        if (token := request.headers.get("Airflow-Connection-Test-Token")) is None:
            return super().get(request, key)
        if not (token.isalnum() and len(token) == 32 and (outcome := cache.get(self._kept_as(token)))):
            raise Http404("No test of the last hour has that token.")
        return Response(outcome)


class Defaults(ConnectionDetail):
    def post(self, request: Request, **_: Any) -> Response:
        connections_add_implied(self.project)
        return Response(status=204)
