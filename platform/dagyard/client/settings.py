"""Variables, Connections and pools."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from dagyard.client.login import in_project
from dagyard.client.output import json_option, say, show_json, table
from dagyard.errors import InvalidError
from dagyard_core.connections import from_uri
from dagyard_core.masking import MASK

if TYPE_CHECKING:
    from dagyard.client.api import Json, ProjectClient


def _group(kind: str, about: str, columns: list[str]) -> click.Group:
    group = click.Group(kind, help=about)

    @group.command("list", help="All of them. Secrets are masked.")
    @json_option
    @in_project
    def list_all(api: ProjectClient, as_json: bool) -> None:
        table(api.every(kind, kind), columns, as_json=as_json)

    @group.command(help="Print one. Secrets are masked.")
    @click.argument("name")
    @json_option
    @in_project
    def get(api: ProjectClient, name: str, as_json: bool) -> None:
        found = api.get(kind, name)
        if kind != "variables" or as_json:
            return show_json(found) if as_json else table([found], columns, as_json=False)
        if found["value"] == MASK:
            raise InvalidError(f"The Variable {name} is a secret, which only tasks can read.")
        return (say if sys.stdout.isatty() else click.echo)(found["value"])

    @group.command(help="Delete one.")
    @click.argument("name")
    @in_project
    def delete(api: ProjectClient, name: str) -> None:
        api.call("DELETE", kind, name)

    return group


variables = _group("variables", "List, read, set and delete Variables.", ["key", "value", "description"])
connections = _group(
    "connections",
    "List, read, set and delete Connections.",
    ["connection_id:id", "conn_type:type", "host", "port", "login"],
)
pools = _group(
    "pools", "List, read, set and delete pools.", ["name", "slots", "occupied_slots:taken", "scheduled_slots:waiting"]
)


def _put(api: ProjectClient, kind: str, entity: Json) -> None:
    action = {"action": "create", "entities": [entity], "action_on_existence": "overwrite"}
    for error in api.call("PATCH", kind, body={"actions": [action]})["create"]["errors"]:
        raise InvalidError(error["error"])


def _typed(value: str) -> str:
    """`-` reads it from standard input, which keeps a secret out of the shell's history."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n") if value == "-" else value
    except UnicodeError:
        raise InvalidError("Standard input is not text in UTF-8.") from None


description_option = click.option("--description")


@variables.command("set")
@click.argument("key")
@click.argument("value")
@description_option
@click.option("--secret", is_flag=True, help="Never show it again, and mask it in logs.")
@in_project
def set_variable(api: ProjectClient, key: str, value: str, description: str | None, secret: bool) -> None:
    """Add or replace one. A VALUE of - is read from standard input."""
    _put(api, "variables", {"key": key, "value": _typed(value), "description": description, "is_secret": secret})


@connections.command("set")
@click.argument("name")
@click.argument("uri")
@description_option
@in_project
def set_connection(api: ProjectClient, name: str, uri: str, description: str | None) -> None:
    """Add or replace one. A URI of - is read from standard input."""
    try:
        fields = from_uri(_typed(uri))
    except ValueError as error:
        raise InvalidError(str(error)) from None
    _put(api, "connections", fields | {"connection_id": name, "description": description})


@pools.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("slots", type=click.IntRange(-1))
@description_option
@in_project
def set_pool(api: ProjectClient, name: str, slots: int, description: str | None) -> None:
    """Add or change one. With -1 slots it has no limit."""
    _put(api, "pools", {"name": name, "slots": slots} | ({} if description is None else {"description": description}))
