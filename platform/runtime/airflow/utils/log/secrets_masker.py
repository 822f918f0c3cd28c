from __future__ import annotations

import json
from typing import Any

from dagyard_runner import host


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Hide a text in this task's log from now on. Of a dict, hide the values whose keys look secret."""
    if isinstance(secret, dict):
        host.ask("mask", name=name or "", text=json.dumps(secret, default=str))
    elif isinstance(secret, list | tuple | set):
        for each in secret:
            mask_secret(each, name)
    elif secret:
        host.ask("mask", name="secret" if name is None else name, text=str(secret))
