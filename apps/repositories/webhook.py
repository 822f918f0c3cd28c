"""A git host's call to say that something has changed. Only its signature is read: the sync finds out the rest."""

from __future__ import annotations

import hmac
import time
from contextlib import suppress

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from django_scopes import scope

from apps.projects.models import Project
from apps.repositories.services import repository_of, webhook_called
from dagyard.api import error_body
from dagyard.signing import StandardSignature
from dagyard_core.limits import MB

_OLDEST_SECONDS = 300


def _is_signed(request: HttpRequest, secret: str) -> bool:
    header, key = request.headers.get, secret.encode()
    plain, standard = hmac.new(key, digestmod="sha256"), None
    with suppress(ValueError, OverflowError):  # Standard Webhooks, as GitLab signs with a signing token.
        if abs(int(sent_at := header("Webhook-Timestamp", "")) - time.time()) < _OLDEST_SECONDS:
            standard = StandardSignature(secret, header("Webhook-Id", ""), sent_at)
    while piece := request.read(MB):
        plain.update(piece)
        if standard:
            standard.update(piece)
    proofs = [
        (header("X-Hub-Signature-256", ""), f"sha256={plain.hexdigest()}"),
        (header("X-Gitea-Signature", ""), plain.hexdigest()),
        (header("X-Gitlab-Token", ""), secret),
    ]
    if standard:
        proofs += [(each, str(standard)) for each in header("Webhook-Signature", "").split()]
    return any(hmac.compare_digest(given.encode(), right.encode()) for given, right in proofs)


@csrf_exempt
@require_POST
def receive(request: HttpRequest, org: str, project: str) -> JsonResponse:
    found = Project.objects.filter(organization__slug=org, slug=project, parent=None).first()
    if not (
        found and (repository := repository_of(found)) and _is_signed(request, repository.credentials.webhook_secret)
    ):
        return JsonResponse(error_body(403, "The signature does not match the secret of any such project."), status=403)
    with scope(project=found):
        webhook_called(repository)
    return JsonResponse({"detail": "The project will sync."}, status=202)
