from __future__ import annotations

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from apps.accounts.models import User
from apps.accounts.services import digest
from dagyard import db


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        user = db.first(
            User,
            """SELECT u.* FROM accounts_apitoken t JOIN accounts_user u ON u.id = t.user_id
            WHERE t.digest = %(digest)s AND u.is_active""",
            digest=digest(secret.strip()),
        )
        if user is None:
            raise AuthenticationFailed("The token is not valid.")
        return user, None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"
