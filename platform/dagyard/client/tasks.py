from __future__ import annotations

import re
import sys
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from dagyard.client.login import dag_argument, in_project
from dagyard.client.output import json_option, say, table
from dagyard.client.runs import find_run, name_of, path_of, pauses, warn_if_paused
from dagyard.client.runs import follow as follow_run
from dagyard.client.values import mapping, moment
from dagyard.errors import InvalidError
from dagyard.terminal import plain_lines
from dagyard_core.states import FAILURES, FINISHED

if TYPE_CHECKING:
    from dagyard.client.api import Json, ProjectClient

index_option = click.option("--map-index", type=click.IntRange(-1), default=-1, help="For a mapped task.")


def _print_log(api: ProjectClient, task: Json, number: int, *, follows: bool) -> None:
    path, token = (*path_of(task), "taskInstances", task["task_id"], "logs", number), "0"
    while token:
        for _ in pauses():
            reply = api.get(*path, map_index=task["map_index"], token=token)
            if reply["content"] or not (follows and reply["continuation_token"]):
                break
        if not reply["content"]:
            return
        say("\n".join(click.unstyle(line["event"]) for line in reply["content"]))
        token = reply["continuation_token"]


def _follow(api: ProjectClient, task: Json, after: int) -> None:
    """Print each try after that one, and exit as the task does."""
    for _ in pauses():
        task = api.get(*path_of(task), "taskInstances", task["task_id"], task["map_index"])
        while after < task["try_number"]:
            _print_log(api, task, after := after + 1, follows=True)
        if task["state"] in FINISHED:
            say(f"{name_of(task)}: {task['state']}", aside=True)
            sys.exit(task["state"] in FAILURES)


@click.group()
def tasks() -> None:
    """List tasks, read their logs, and run or test them."""


@tasks.command("list")
@dag_argument()
@click.argument("run", required=False)
@json_option
@in_project
def list_tasks(api: ProjectClient, dag_id: str, run: str | None, as_json: bool) -> None:
    """A DAG's tasks, or with RUN, an id or a date, how they fared in it."""
    if not run:
        return table(api.get("dags", dag_id, "tasks")["tasks"], ["task_id:task", "operator_name"], as_json=as_json)
    found = api.every("task_instances", *path_of(find_run(api, dag_id, run)), "taskInstances")
    columns = ["name:task", "state", "try_number:tries", "duration:seconds", "state_reason:error"]
    return table((task | {"name": name_of(task)} for task in found), columns, as_json=as_json)


@tasks.command()
@dag_argument()
@click.argument("task_id")
@click.argument("run", required=False)
@index_option
@click.option("--try", "number", type=click.IntRange(1), help="[default: the last]")
@click.option("-f", "--follow", is_flag=True, help="Go on until the task ends, and exit with 1 if it fails.")
@in_project
def logs(
    api: ProjectClient, dag_id: str, task_id: str, run: str | None, map_index: int, number: int | None, follow: bool
) -> None:
    """Print a task's log. RUN is an id or a date, and by default the newest."""
    task = api.get(*path_of(find_run(api, dag_id, run)), "taskInstances", task_id, map_index)
    if follow:
        if task["state"] not in FINISHED:
            warn_if_paused(api, dag_id)
        return _follow(api, task, max(number or task["try_number"], 1) - 1)
    if not task["try_number"]:
        raise InvalidError(f"{name_of(task)} has not run, so it has no log.")
    return _print_log(api, task, number or task["try_number"], follows=False)


@tasks.command()
@dag_argument()
@click.option("-t", "--task", "task_ids", multiple=True, help="A task's id.  [default: all]")
@click.option("-r", "--run", help="An id or a date.  [default: the newest, unless dates are given]")
@click.option("-s", "--start-date", type=moment, metavar="DATE")
@click.option("-e", "--end-date", type=moment, metavar="DATE")
@click.option("-d", "--downstream", "include_downstream", is_flag=True)
@click.option("-u", "--upstream", "include_upstream", is_flag=True)
@click.option("-f", "--only-failed", is_flag=True)
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@json_option
@in_project
def clear(
    api: ProjectClient, dag_id: str, task_ids: tuple[str], run: str | None, yes: bool, as_json: bool, **wish: object
) -> None:
    """Make tasks run again."""
    if run is not None or not (wish["start_date"] or wish["end_date"]):
        wish["dag_run_id"] = find_run(api, dag_id, run)["dag_run_id"]

    def send(*, dry_run: bool) -> list[Json]:
        body = wish | {"task_ids": task_ids or None, "dry_run": dry_run}
        if not (found := api.call("POST", "dags", dag_id, "clearTaskInstances", body=body)["task_instances"]):
            raise InvalidError("No task matches, so nothing was cleared.")
        return [task | {"name": name_of(task)} for task in found]

    table(found := send(dry_run=not yes), ["dag_run_id:run", "name:task", "state"], as_json=as_json)
    if not yes:
        click.confirm(f"Run these {len(found)} again?", abort=True, err=True)
        send(dry_run=False)
    warn_if_paused(api, dag_id)


def _date(text: str) -> str:
    """As in the articles, -1 is the start of yesterday."""
    if re.fullmatch(r"-[0-9]{1,4}", text):
        text = str(datetime.now(UTC).date() + timedelta(days=int(text)))
    return moment(text)


_DASHES = {"ignore_unknown_options": True}


@tasks.command(context_settings=_DASHES)
@dag_argument()
@click.argument("task_id")
@click.argument("date", type=_date)
@in_project
def run(api: ProjectClient, dag_id: str, task_id: str, date: str) -> None:
    """Run a task in the run of DATE, print its log, and exit as it does.

    If DATE has no run, a new one runs the task and all that it depends on, and skips the rest.
    """
    warn_if_paused(api, dag_id)
    made = api.own("POST", "task-runs", json={"dag_id": dag_id, "task_id": task_id, "logical_date": date})
    if made["is_mapped"]:
        return follow_run(api, made, as_json=False)
    for _ in pauses():  # A run has no tasks until it starts.
        if api.get(*path_of(made))["state"] != "queued":
            break
    return _follow(api, made | {"task_id": task_id, "map_index": -1}, made["tries"])


@tasks.command(context_settings=_DASHES)
@dag_argument()
@click.argument("task_id")
@click.argument("date", type=_date, required=False)
@index_option
@click.option("-t", "--task-params", type=mapping, metavar="JSON", help="Values for its params.")
@in_project
def test(api: ProjectClient, dag_id: str, task_id: str, date: str | None, map_index: int, task_params: Json) -> None:
    """Run a task now, whatever it depends on, and record nothing. What its code does is real."""
    wish = {"dag_id": dag_id, "task_id": task_id, "logical_date": date, "map_index": map_index}
    path, offset = f"task-tests/{api.own('POST', 'task-tests', json=wish | {'params': task_params or {}})['id']}", 0
    try:
        for _ in pauses():
            trial = api.own("GET", path, params={"offset": offset})
            click.echo(plain_lines(click.unstyle(trial["output"])), nl=False)
            offset += len(trial["output"])
            if trial["state"] not in ("scheduled", "running"):
                say(f"{task_id}: {trial['state']}", aside=True)
                sys.exit(trial["state"] not in ("success", "skipped"))
    finally:
        api.own("DELETE", path)
