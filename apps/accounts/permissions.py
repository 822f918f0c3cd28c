"""The one table of who may do what. Each route names a row of it, in `dagyard.urls` or `apps.airflow_api.urls`."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from django.db import models
from django.urls import URLPattern, path


class Role(models.TextChoices):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    DEVELOPER = "developer"
    ADMIN = "admin"
    OWNER = "owner"


def rank(role: str | None) -> int:
    return _RANKS.get(role, 0)


class Permission(Enum):
    ANYONE = "open this, which checks for itself whatever it needs"
    SIGNED_IN = "manage their own account"
    RUN_SERVER = "set quotas and suspend organizations"
    BELONG = "list their projects"
    VIEW = "read DAGs, code, runs, logs and XComs"
    OPERATE = "trigger, pause, clear, mark and backfill, mute alerts, and read settings"
    DEVELOP = "change code, secrets, packages, pools and alerts"
    ADMINISTER = "manage members, tokens and projects, and read the audit log and usage"
    OWN = "export secrets, delete, and require a second factor"


LEAST_ROLE = {
    Permission.BELONG: None,
    Permission.VIEW: Role.VIEWER,
    Permission.OPERATE: Role.OPERATOR,
    Permission.DEVELOP: Role.DEVELOPER,
    Permission.ADMINISTER: Role.ADMIN,
    Permission.OWN: Role.OWNER,
}
ANYONE, SIGNED_IN, RUN_SERVER, BELONG, VIEW, OPERATE, DEVELOP, ADMINISTER, OWN = Permission
_RANKS: dict[str | None, int] = {role: place for place, role in enumerate(Role.values, 1)}


class Needs(NamedTuple):
    to_read: Permission
    to_change: Permission

    def for_method(self, method: str | None) -> Permission:
        return self.to_read if method in ("GET", "HEAD", "OPTIONS") else self.to_change


def route(
    pattern: str,
    view: Any,
    to_read: Permission,
    to_change: Permission | None = None,
    name: str | None = None,
    **given: Any,
) -> URLPattern:
    function: Callable[..., Any] = view.as_view() if isinstance(view, type) else view  # type: ignore[attr-defined]
    vars(function)["needs"] = Needs(to_read, to_change or to_read)
    return path(pattern, function, given, name=name)
