"""What people type for dates and JSON."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any

import click


def moment(text: str) -> str:
    """In UTC, unless it says otherwise."""
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text} is not a date such as 2026-03-01 or 2026-03-01T06:30+01:00.") from None
    return (found if found.tzinfo else found.replace(tzinfo=UTC)).isoformat()


def mapping(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except ValueError as error:
        raise click.BadParameter(f"It is not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise click.BadParameter('It must be a JSON object, such as {"day": 1}.')
    return value


conf_option = click.option("-c", "--conf", type=mapping, metavar="JSON", help="The run's conf.")
