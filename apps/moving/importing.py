"""Storing what such a file holds, or only saying what that would do."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from django.db import transaction
from rest_framework import serializers

from apps.airflow_api.pools import PoolBody
from apps.environments import services as environments
from apps.environments import variables
from apps.moving.formats import Item
from apps.projects.models import Project
from apps.runs.models import Pool
from apps.runs.pools import pool_save, pools_of
from apps.vault.editing import ConnectionBody
from apps.vault.models import Connection, Variable
from apps.vault.services import check_key, secret_save
from dagyard.api import checked, sentences
from dagyard.errors import InvalidError
from dagyard_core import connections
from dagyard_core.masking import MASK, redact

_SHOWN = 200


class Outcome(NamedTuple):
    kind: str
    name: str
    effect: str  # added, replaced, kept, unchanged or skipped.
    detail: str  # The value less its secrets, or why it is skipped.


def stored(project: Project) -> dict[str, dict[str, dict[str, Any]]]:
    """All that the project has, by kind and name."""
    key, pool = project.wrapped_key, ("slots", "description", "include_deferred")
    return {
        "variables": {
            row.key: {"value": row.reveal(key), "description": row.description}
            for row in Variable.objects.order_by("key")
        },
        "connections": {
            row.key: row.reveal(key) | {"description": row.description} for row in Connection.objects.order_by("key")
        },
        "pools": {name: {field: getattr(row, field) for field in pool} for name, row in pools_of(project).items()},
        "environment": {each.name: {"value": each.text} for each in environments.variables_of(project)},
    }


def _clean(item: Item) -> tuple[dict[str, Any], str]:
    """Its fields, and how to show them."""
    name, fields = item.name, item.fields
    if item.problem:
        raise InvalidError(item.problem)
    check_key(Variable, name)
    if MASK in (fields.get("value"), fields.get("password")):
        raise InvalidError("The file has only a mask in place of its secret.")
    if item.kind == "connections":
        extra = {"extra": fields.get("extra")}  # Older Airflows took any text for it.
        fields = (
            dict.fromkeys(Connection.FIELDS)
            | checked(ConnectionBody, fields | {"connection_id": name, "extra": None})
            | extra
        )
        del fields["connection_id"]
        return fields, connections.to_uri(fields | {"password": None, "extra": None})
    if item.kind == "pools":
        fields = checked(PoolBody, fields | {"name": name})
        del fields["name"]
        return fields, f"{fields['slots']} slots"
    if item.kind == "environment":
        variables.check(name, fields["value"])
    is_hidden = item.kind == "environment" and any(variables.secrets_in(name, fields["value"]))
    return fields, MASK if is_hidden else re.sub(
        r"(://[^\s:/@]*:)[^\s/@]+@", rf"\1{MASK}@", redact(name, fields["value"])[0][:2000]
    )


def _store(project: Project, kind: str, name: str, fields: dict[str, Any], pools: dict[str, Pool]) -> None:
    named: dict[str, Any] = {"project": project, "key": name, "description": fields.get("description")}
    if kind == "variables":
        secret_save(Variable, value=fields["value"], **named)
    elif kind == "connections":
        secret_save(Connection, value={each: fields[each] for each in Connection.FIELDS}, **named)
    elif kind == "pools":
        vars(pool := pools.get(name) or Pool(project=project, name=name)).update(fields)
        pool_save(pool)
    else:
        environments.variable_set(project=project, name=name, text=fields["value"])


@transaction.atomic
def items_import(*, project: Project, items: list[Item], overwrite: bool, dry_run: bool) -> list[Outcome]:
    project.lock()
    present, pools, outcomes = stored(project), pools_of(project), []
    for item in items:
        try:
            fields, shown = _clean(item)
        except (InvalidError, serializers.ValidationError) as error:
            outcomes.append(Outcome(item.kind, item.name[:250], "skipped", sentences(getattr(error, "detail", error))))
            continue
        if (old := present[item.kind].get(item.name)) is None:
            effect = "added"
        elif all(old[name] == value for name, value in fields.items() if value is not None or name != "description"):
            effect = "unchanged"
        else:
            effect = "replaced" if overwrite else "kept"
        if effect in ("added", "replaced") and not dry_run:
            _store(project, item.kind, item.name, fields, pools)
        outcomes.append(Outcome(item.kind, item.name, effect, shown[:_SHOWN]))
    return outcomes
