"""Tables for people, and JSON for scripts."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from dagyard.terminal import plain, plain_lines

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_WIDEST = 80
_COLOURS = {"success": "green", "failed": "red", "upstream_failed": "red", "running": "blue", "up_for_retry": "yellow"}


def say(text: object, *, aside: bool = False) -> None:
    click.echo(plain_lines(str(text).expandtabs()), err=aside)


def show_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def coloured(state: str) -> str:
    return click.style(state, fg=_COLOURS.get(state.strip()))


def _cell(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.2f}"
    text = "" if value is None else plain(value)
    if name.endswith(("_date", "_after")) and text:
        return f"{text[:19].replace('T', ' ')} UTC"
    return text if len(text) <= _WIDEST or name.endswith(("_id", "key")) else f"{text[: _WIDEST - 1]}…"


def table(rows: Iterable[dict[str, Any]], columns: Sequence[str], *, as_json: bool) -> None:
    """A column is a field's name, or `name:Heading`."""
    if as_json:
        return show_json(list(rows))
    names = [column.partition(":")[0] for column in columns]
    cells = [[column.rpartition(":")[2].replace("_", " ").upper() for column in columns]]
    cells += ([_cell(name, row[name]) for name in names] for row in rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        styled = (coloured(cell) if name == "state" else cell for name, cell in zip(names, padded, strict=True))
        click.echo("  ".join(styled).rstrip())
    return None
