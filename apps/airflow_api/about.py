"""Calls about the service itself."""

from __future__ import annotations

from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from apps.accounts.authentication import token_of
from apps.airflow_api.base import AirflowView
from dagyard import health
from dagyard.api import validated
from dagyard.errors import NoMeaningError

_MEMBERS = (
    "People and their roles belong to the organization, and are on its Members page, or at /members in Dagyard's API."
)
ALTERNATIVES = {
    "users": _MEMBERS,
    "roles": _MEMBERS,
    "permissions": _MEMBERS,
    "config": "A project's Airflow settings are its environment variables: see /environment in Dagyard's API.",
    "plugins": "Plugins load only in the sandbox. A deployment lists any that failed among its errors.",
    "providers": "A deployment lists its packages: see /deployments in Dagyard's API.",
    "jobs": "A project has no scheduler of its own. /monitor/health says whether the service is well.",
    "dagBundles": "A project's files are its deployments: see /deployments in Dagyard's API.",
    "auth": "A client needs no session: it sends a token, which /auth/token beside /api also takes as a password.",
    "externalLogUrl": "Logs are kept here, and nowhere else: see the task instance's /logs.",
}


class NoMeaning(AirflowView):
    def use_query(self, query: Any) -> None:
        raise NoMeaningError(f"Dagyard has no such thing. {ALTERNATIVES[self.kwargs['subject']]}")


class _Open(APIView):
    """Airflow's clients call these with no credentials. They answer alike for any project, even a missing one."""

    authentication_classes, permission_classes = (), ()

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.v1 = kwargs.get("api") == 1
        return super().dispatch(request)

    def get_authenticate_header(self, request: Request) -> str:
        return "Bearer"


class Version(_Open):
    def get(self, request: Request) -> Response:
        """The release whose API this is, which clients choose their calls by."""
        return Response({"version": "2.11.2" if self.v1 else "3.4.1", "git_version": None})


class Health(_Open):
    def get(self, request: Request) -> Response:
        """One worker does the work of all three of Airflow's."""
        beat = tick.isoformat() if (tick := health.last_tick()) else None
        parts = {
            name: {
                "status": "healthy" if beat else "unhealthy",
                f"latest_{name}_heartbeat": beat,
                **({} if self.v1 else {"detailed_status": "healthy" if beat else "down"}),
            }
            for name in ("scheduler", "triggerer", "dag_processor")
        }
        return Response({"metadatabase": {"status": "healthy"}, **parts})


class Credentials(serializers.Serializer[Any]):
    username = serializers.CharField(allow_blank=True, required=False)
    password = serializers.CharField()


class TokenExchange(_Open):
    """Airflow 3's clients trade a password for a token. Here the password is a token already, and comes back."""

    def post(self, request: Request) -> Response:
        token_of(secret := validated(Credentials, request)["password"])
        return Response({"access_token": secret}, 201, headers={"Cache-Control": "no-store"})
