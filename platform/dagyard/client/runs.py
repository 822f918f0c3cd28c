from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from dagyard.client.login import dag_argument, in_project
from dagyard.client.output import coloured, json_option, say, show_json, table
from dagyard.client.values import moment
from dagyard.errors import MissingError
from dagyard.terminal import plain

if TYPE_CHECKING:
    from dagyard.client.api import Json, ProjectClient

ENDED = ("success", "failed")


def pauses() -> Iterator[None]:
    """Between looks at something that changes: short at first."""
    pause = 0.02
    while True:
        yield
        time.sleep(pause := min(pause * 1.3, 1))


def find_run(api: ProjectClient, dag_id: str, which: str | None) -> Json:
    """By its id or its logical date, or else the newest."""
    if which == "":  # As when a script's variable for it is unset.
        raise click.BadParameter("A run's id or date cannot be empty.")
    with suppress(MissingError):
        if which:
            return api.get("dags", dag_id, "dagRuns", which)
    with suppress(click.BadParameter):
        dates = dict.fromkeys(("logical_date_gte", "logical_date_lte"), moment(which)) if which else {}
        if found := api.get("dags", dag_id, "dagRuns", order_by="-id", limit=1, **dates)["dag_runs"]:
            return dict(found[0])
    raise MissingError(f"The DAG {dag_id} has no run{f' with the id or date {which}' if which else ''}.")


def path_of(run: Json) -> tuple[str, ...]:
    return "dags", run["dag_id"], "dagRuns", run["dag_run_id"]


def name_of(task: Json) -> str:
    return str(task["task_id"]) + (f"[{task['map_index']}]" if task["map_index"] >= 0 else "")


def warn_if_paused(api: ProjectClient, dag_id: str) -> None:
    if api.get("dags", dag_id)["is_paused"]:
        say(f"The DAG is paused, so nothing starts until `dagyard dags unpause {dag_id}`.", aside=True)


def follow(api: ProjectClient, run: Json, *, as_json: bool) -> None:
    """Tell of each task's changes, and exit as the run does."""
    told: dict[str, tuple[str, int]] = {}
    for _ in pauses():
        run = api.get(*path_of(run))
        for task in api.every("task_instances", *path_of(run), "taskInstances"):
            now, name = (task["state"], task["try_number"]), name_of(task)
            if task["state"] not in (None, "scheduled") and told.get(name) != now:
                told[name], why = now, task["state_reason"] or ""
                click.echo(f"{coloured(task['state'].ljust(15))} {plain(f'{name}  {why}').rstrip()}", err=True)
        if run["state"] in ENDED:
            break
    if as_json:
        show_json(run)
    else:
        say(f"{run['dag_run_id']}: {run['state']}")
    sys.exit(run["state"] != "success")


@click.group()
def runs() -> None:
    """List and watch runs."""


@runs.command("list")
@dag_argument(default="~")
@click.option("--state", type=click.Choice(["queued", "running", *ENDED]), multiple=True)
@click.option("--limit", type=click.IntRange(1, 100), default=20, show_default=True)
@json_option
@in_project
def list_runs(api: ProjectClient, dag_id: str, state: tuple[str, ...], limit: int, as_json: bool) -> None:
    """The newest, of one DAG or of all."""
    found = api.get("dags", dag_id, "dagRuns", state=state, limit=limit, order_by="-id")["dag_runs"]
    table(found, ["dag_id:DAG", "dag_run_id:run", "state", "start_date:started", "duration:seconds"], as_json=as_json)


@runs.command()
@dag_argument()
@click.argument("run", required=False)
@json_option
@in_project
def watch(api: ProjectClient, dag_id: str, run: str | None, as_json: bool) -> None:
    """Follow a run to its end, and exit with 1 if it fails. RUN is an id or a date, and by default the newest."""
    if (found := find_run(api, dag_id, run))["state"] not in ENDED:
        warn_if_paused(api, dag_id)
    follow(api, found, as_json=as_json)
