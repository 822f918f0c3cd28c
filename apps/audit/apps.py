from __future__ import annotations

from functools import partial
from typing import Any

from django.apps import AppConfig


def _record(action: str, request: Any, user: Any, **_: Any) -> None:
    from apps.audit.services import actor_of, audit_account

    audit_account(actor_of(request, user), user, action)


class Audit(AppConfig):
    name = "apps.audit"

    def ready(self) -> None:
        from allauth.account import signals as account
        from allauth.mfa import signals as mfa

        for signal, action in {
            account.user_logged_in: "signed in",
            account.password_set: "set a password",
            account.password_changed: "changed the password",
            account.password_reset: "reset the password",
            mfa.authenticator_added: "added a second factor or recovery codes",
            mfa.authenticator_removed: "removed a second factor or recovery codes",
            mfa.authenticator_reset: "made new recovery codes",
        }.items():
            signal.connect(partial(_record, action), weak=False)
