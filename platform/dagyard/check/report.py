"""A check's result, for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import click

from dagyard.terminal import plain


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _place(entry: dict[str, Any]) -> str:
    return f"{entry['file']}, line {entry['line']}" if entry["line"] else entry["file"] or "The build"


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    if shown := [f"  {plain(line)}" for line in lines]:
        yield from ("", click.style(title, bold=True), *shown)


def lines(result: dict[str, Any]) -> Iterator[str]:
    yield f"Airflow {result['airflow_version']}'s rules: {plain(result['airflow_version_reason'])}"
    yield f"Python {result['python']}, with {_count(len(result['packages']), 'package')} of its own.\n"
    of_the_build = [error["file"] for error in result["errors"] if error["file"] not in result["files"]]
    for file in [*of_the_build, *result["files"]]:
        dags = [
            f"{dag['dag_id']} ({_count(len(dag['tasks']), 'task')})" for dag in result["dags"] if dag["file"] == file
        ]
        if dags:
            yield f"{click.style('ok    ', fg='green')} {plain(file)}: {', '.join(dags)}"
        errors = [error for error in result["errors"] if error["file"] == file]
        for error in errors:
            yield f"{click.style('error ', fg='red')} {plain(_place(error))}: {plain(error['message'])}"
        if not (dags or errors):
            yield f"no DAG {plain(file)}"
    yield from _section("Packages added", (f"{name}: {why}" for name, why in result["packages_added"].items()))
    yield from _section("Variables that it reads", result["variables"])
    yield from _section("Connections that it uses", result["connections"])
    yield from _section("Environment variables that it reads", result["environment"])
    yield from _section(
        "What will differ here", (f"{_place(each)}: {each['message']}" for each in result["differences"])
    )
    asked = result["container_setup"].items()
    yield from _section(
        "Asked for by its container files, to confirm on the project's Environment page",
        (f"{kind}: {value if isinstance(value, str) else ', '.join(value)}" for kind, value in asked if value),
    )
    ignored = (
        [f"Settings of airflow.cfg that change nothing here: {len(names)}. --json lists them."]
        if (names := result["ignored_settings"])
        else []
    )
    yield from _section("Notes", [*result["warnings"], *ignored])
    yield f"\n{_count(len(result['dags']), 'DAG')}, {_count(len(result['errors']), 'error')}."
