from __future__ import annotations

from rest_framework import serializers
from rest_framework.request import Request

from apps.deployments.api import Commit, DeploymentFacts, describe_deployment
from apps.projects.access import ProjectAPIView
from apps.repositories import services
from apps.repositories.models import Repository
from dagyard.api import Json
from dagyard.operations import Operation, Shape


def _text(longest: int) -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, max_length=longest)


class RepositoryBody(Shape):
    url = serializers.CharField(max_length=4000)
    branch = _text(1000)
    subfolder = _text(1000)
    user = _text(1000)
    token = _text(4000)
    host_keys = _text(50_000)
    webhook_secret = serializers.CharField(required=False, min_length=16, max_length=1000)
    locked = serializers.BooleanField(required=False, source="is_locked")


class RepositoryFacts(Shape):
    """A preview has only the required fields, and takes the rest from its project."""

    branch, error = serializers.CharField(), serializers.CharField()
    commit = Commit(allow_null=True)
    checked_at = serializers.DateTimeField(allow_null=True)
    locked = serializers.BooleanField()
    has_token = serializers.BooleanField(required=False)
    url, subfolder, deploy_key, host_keys, webhook_url, webhook_secret = (
        serializers.CharField(required=False) for _ in range(6)
    )


class RepositoryDetail(ProjectAPIView):
    def describe(self, repository: Repository) -> Json:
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
        return body | {"locked": self.project.is_locked_to_git}

    @Operation("Read which branch the project follows", reply=RepositoryFacts)
    def get(self, request: Request) -> Json:
        return self.describe(services.repository_get(self.project))

    @Operation("Follow a branch", body=RepositoryBody, reply=RepositoryFacts)
    def put(self, request: Request, body: Json) -> Json:
        """The credentials, the host keys and `locked` stay as they are if they are left out."""
        return self.describe(services.repository_set(project=self.project, **body))

    @Operation("Stop following git")
    def delete(self, request: Request) -> None:
        services.repository_remove(project=self.project)


class Sync(ProjectAPIView):
    @Operation("Deploy the branch now, even if it has not changed", reply=DeploymentFacts, status=202)
    def post(self, request: Request) -> Json:
        return describe_deployment(services.sync_now(project=self.project, author=self.standing.user))
