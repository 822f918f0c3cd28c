from __future__ import annotations

from datetime import timedelta
from typing import Any

from django.utils import timezone
from rest_framework.authentication import BasicAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from apps.accounts.models import ApiToken, User
from apps.accounts.services import digest
from dagyard import db

_LAST_USE_WITHIN = timedelta(minutes=1)


def token_of(secret: str) -> tuple[User, ApiToken]:
    token: Any = db.first(ApiToken, _TOKEN, digest=digest(secret.strip()))
    if token is None:
        raise AuthenticationFailed("The token is not valid.")
    if token.expires_at and token.expires_at <= timezone.now():
        raise AuthenticationFailed(f"The token expired on {token.expires_at:%Y-%m-%d}.")
    if not token.last_used_at or timezone.now() - token.last_used_at > _LAST_USE_WITHIN:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=timezone.now())
    values = [token.user_id, token.email, token.service_of_id]
    return User.from_db("default", ["id", "email", "service_of_id"], values), token


class TokenAuthentication(BasicAuthentication):
    """A bearer token, or basic auth with a token as its password. It never invites a browser to ask for one."""

    def authenticate(self, request: Request) -> tuple[Any, Any] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return token_of(secret) if scheme.lower() == "bearer" else super().authenticate(request)

    def authenticate_credentials(self, userid: str, password: str, request: Request | None = None) -> tuple[Any, Any]:
        return token_of(password)

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


_TOKEN = """
SELECT t.*, u.email, u.service_of_id FROM accounts_apitoken t JOIN accounts_user u ON u.id = t.user_id
WHERE t.digest = %(digest)s AND u.is_active
"""
