from __future__ import annotations

from django.conf import settings

from dagyard.errors import InvalidError


def standing_of(host: str, port: int) -> str:
    """`allowed` by the operator, or `public`. Raises InvalidError for an address that no sandbox may reach."""
    if (standing := str(settings.EGRESS.standing(host, port))) == "closed":
        raise InvalidError(
            f"{host}:{port} is a private address. Whoever runs the server can allow it in DAGYARD_EGRESS_ALLOW."
        )
    return standing
