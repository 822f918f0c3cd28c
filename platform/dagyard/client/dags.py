from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from dagyard.client.login import dag_argument, in_project
from dagyard.client.output import json_option, say, show_json, table
from dagyard.client.runs import follow, pauses, warn_if_paused
from dagyard.client.values import conf_option, moment

if TYPE_CHECKING:
    from dagyard.client.api import Json, ProjectClient

wait_option = click.option("-w", "--wait", is_flag=True, help="Follow it to its end, and exit with 1 if it fails.")


@click.group()
def dags() -> None:
    """List, trigger, pause and backfill DAGs."""


@dags.command("list")
@click.option("--tag", multiple=True, help="Only those with this tag.")
@json_option
@in_project
def list_dags(api: ProjectClient, tag: tuple[str, ...], as_json: bool) -> None:
    """The project's DAGs."""
    columns = ["dag_id:DAG", "is_paused:paused", "timetable_summary:schedule", "next_dagrun_run_after:next run"]
    table(api.every("dags", "dags", tags=tag), [*columns, "relative_fileloc:file"], as_json=as_json)


@dags.command()
@dag_argument()
@click.option("-e", "-l", "--logical-date", "--exec-date", "--exec_date", "date", type=moment, metavar="DATE")
@click.option("-r", "--run-id", "--run_id", "run_id")
@conf_option
@wait_option
@json_option
@in_project
def trigger(
    api: ProjectClient, dag_id: str, date: str | None, run_id: str | None, conf: Json | None, wait: bool, as_json: bool
) -> None:
    """Start a run, and print its id."""
    run = api.call("POST", "dags", dag_id, "dagRuns", body={"logical_date": date, "dag_run_id": run_id, "conf": conf})
    warn_if_paused(api, dag_id)
    if wait:
        follow(api, run, as_json=as_json)
    elif as_json:
        show_json(run)
    else:
        say(run["dag_run_id"])


def _set_paused(api: ProjectClient, dag_ids: tuple[str, ...], *, paused: bool, as_json: bool) -> None:
    changed = [api.call("PATCH", "dags", dag_id, body={"is_paused": paused}) for dag_id in dag_ids]
    table(changed, ["dag_id:DAG", "is_paused:paused"], as_json=as_json)


@dags.command()
@dag_argument("dag_ids", nargs=-1, required=True)
@json_option
@in_project
def pause(api: ProjectClient, dag_ids: tuple[str, ...], as_json: bool) -> None:
    """Let running tasks finish, and start no others."""
    _set_paused(api, dag_ids, paused=True, as_json=as_json)


@dags.command()
@dag_argument("dag_ids", nargs=-1, required=True)
@json_option
@in_project
def unpause(api: ProjectClient, dag_ids: tuple[str, ...], as_json: bool) -> None:
    """Let them run, and catch up if they are set to."""
    _set_paused(api, dag_ids, paused=False, as_json=as_json)


@dags.command()
@dag_argument()
@click.option("-s", "--start-date", "--from-date", "from_date", type=moment, metavar="DATE", required=True)
@click.option("-e", "--end-date", "--to-date", "to_date", type=moment, metavar="DATE", required=True)
@click.option(
    "--reprocess",
    "reprocess_behavior",
    type=click.Choice(["none", "failed", "completed"]),
    default="none",
    show_default=True,
    help="Which dates that have a run are run again.",
)
@click.option("--max-active-runs", type=click.IntRange(1), default=10, show_default=True)
@click.option("-B", "--run-backwards", is_flag=True, help="Newest first.")
@click.option("-n", "--dry-run", is_flag=True, help="Only list the dates.")
@conf_option
@wait_option
@json_option
@in_project
def backfill(api: ProjectClient, conf: Json | None, dry_run: bool, wait: bool, as_json: bool, **wish: Any) -> None:
    """Run a range of past dates."""
    wish["dag_run_conf"] = conf
    if dry_run:
        dates = api.call("POST", "backfills", "dry_run", body=wish)["backfills"]
        return table(dates, ["logical_date"], as_json=as_json)
    path = "backfills", api.call("POST", "backfills", body=wish)["id"]
    warn_if_paused(api, wish["dag_id"])
    for _ in pauses():
        if not wait or api.get(*path)["completed_at"]:
            break
    dates = [each | {"state": each["dag_run_state"]} for each in api.every("backfill_dag_runs", *path, "dag_runs")]
    table(dates, ["logical_date", "dag_run_id:run", "state", "exception_reason:left out"], as_json=as_json)
    sys.exit(wait and any(each["state"] == "failed" for each in dates))


@dags.command()
@json_option
@in_project
def errors(api: ProjectClient, as_json: bool) -> None:
    """The files that fail to import. Exits with 1 if there are any."""
    found = list(api.every("import_errors", "importErrors"))
    if as_json:
        show_json(found)
    else:
        say("\n\n".join(f"{each['filename']}\n{each['stack_trace'].strip()}" for each in found) or "Every file loads.")
    sys.exit(bool(found))
