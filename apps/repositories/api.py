from __future__ import annotations

from typing import Any, cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import User
from apps.deployments.api import describe_deployment
from apps.projects.access import ProjectAPIView
from apps.repositories import services
from apps.repositories.models import Repository
from dagyard.api import validated


def _text(longest: int) -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, max_length=longest)


class RepositoryBody(serializers.Serializer[Any]):
    url = serializers.CharField(max_length=4000)
    branch = _text(1000)
    subfolder = _text(1000)
    user = _text(1000)
    token = _text(4000)
    host_keys = _text(50_000)
    webhook_secret = serializers.CharField(required=False, min_length=16, max_length=1000)
    locked = serializers.BooleanField(required=False, source="is_locked")


class RepositoryDetail(ProjectAPIView):
    def describe(self, repository: Repository) -> Response:
        body = {name: getattr(repository, name) for name in ("branch", "commit", "error", "checked_at")}
        if not self.project.is_preview:
            body |= {
                "url": repository.url,
                "subfolder": repository.subfolder,
                "has_token": bool(repository.credentials.token),
                "deploy_key": repository.public_key,
                "host_keys": repository.known_hosts,
                "webhook_url": self.request.build_absolute_uri(self.project.url("git_webhook")),
                "webhook_secret": repository.credentials.webhook_secret,
            }
        return Response(body | {"locked": self.project.is_locked_to_git})

    def get(self, request: Request) -> Response:
        return self.describe(services.repository_get(self.project))

    def put(self, request: Request) -> Response:
        return self.describe(services.repository_set(project=self.project, **validated(RepositoryBody, request)))

    def delete(self, request: Request) -> Response:
        services.repository_remove(project=self.project)
        return Response(status=204)


class Sync(ProjectAPIView):
    def post(self, request: Request) -> Response:
        return Response(
            describe_deployment(services.sync_now(project=self.project, author=cast(User, request.user))), 202
        )
