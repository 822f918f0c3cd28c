from __future__ import annotations

import json
from typing import Any

from dagyard_core.masking import MASK, is_secret_name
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


def redact(value: Any, name: str | None = None, max_depth: int | None = None) -> Any:
    """By names alone. Known secrets are masked wherever the result is stored."""
    if isinstance(value, dict):
        return {key: redact(each, name if is_secret_name(name or "") else str(key)) for key, each in value.items()}
    return MASK if name and is_secret_name(name) else value


should_hide_value_for_key = is_secret_name
