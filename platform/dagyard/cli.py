"""The `dagyard` command. Each command imports what it needs, so that the others start quickly."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import click

from dagyard.admin import admin, data_option, manage
from dagyard.client import dags, login, runs, settings, tasks
from dagyard.client.output import json_option
from dagyard.config import DataFolder
from dagyard.errors import InvalidError, StartError
from dagyard.terminal import plain, plain_lines

_AS_IN_AIRFLOW_1 = {
    "list_dags": dags.list_dags,
    "trigger_dag": dags.trigger,
    "pause": dags.pause,
    "unpause": dags.unpause,
    "backfill": dags.backfill,
    "list_dag_runs": runs.list_runs,
    "list_tasks": tasks.list_tasks,
    "run": tasks.run,
    "test": tasks.test,
}


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _AS_IN_AIRFLOW_1.get(cmd_name) or super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InvalidError, StartError) as error:
            raise click.ClickException(plain_lines(error)) from None


port_option = click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)


@click.group(cls=_Commands)
@click.version_option(package_name="dagyard")
def main() -> None:
    """Dagyard runs Airflow DAGs, unchanged."""


@main.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@data_option
@port_option
def up(folder: Path | None, data: DataFolder, port: int) -> None:
    """Run the whole service in the foreground.

    With FOLDER, deploy it to the project "starter", and again whenever a file in it is saved.
    """
    from dagyard.embedded import roles

    roles.up(data, port, folder.resolve() if folder else None)


@main.command()
@data_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs DAGYARD_PUBLIC_URL.")
@port_option
def web(data: DataFolder, host: str, port: int) -> None:
    """Serve the pages and the API, on an outside PostgreSQL and Redis."""
    from dagyard.embedded import roles

    roles.web(data, host, port)


@main.command()
@data_option
def scheduler(data: DataFolder) -> None:
    """Send the workers their tick, on an outside PostgreSQL and Redis. Several can run at once."""
    from dagyard.embedded import roles

    roles.scheduler(data)


@main.command()
@data_option
@click.option("--queue", "only", multiple=True, help="Take only the tasks that name this queue.  [default: all]")
@click.option("--except-queue", "but", multiple=True, help="Leave the tasks that name this queue to other workers.")
def worker(data: DataFolder, only: tuple[str, ...], but: tuple[str, ...]) -> None:
    """Run tasks, builds and alerts, on an outside PostgreSQL and Redis."""
    from dagyard.embedded import roles
    from dagyard_core.admission import Queues

    roles.worker(data, Queues(*([name.strip() for each in names for name in each.split(",")] for names in (only, but))))


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--airflow", type=click.Choice(["2", "3"]), help="Whose rules to follow.  [default: inferred]")
@click.option("--python", default="", help="3.10 to 3.13.  [default: 3.12, or another if pinned packages need it]")
@click.option("--requirements", default="", help="The requirements file's path in FOLDER.  [default: the nearest]")
@click.option("--offline", is_flag=True, help="Give the DAG code no network.")
@json_option
def check(folder: Path, airflow: str | None, python: str, requirements: str, offline: bool, as_json: bool) -> None:
    """Install FOLDER's packages and import its DAGs in the sandbox, as a deployment would. It needs no server."""
    from apps.environments.recipe import Choices
    from dagyard.check import report, run

    choices = Choices(python=python, requirements_file=requirements)
    result = run.check(folder.resolve(), int(airflow) if airflow else None, choices, offline=offline)
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(report.lines(result)))
    sys.exit(bool(result["errors"]))


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--preview", metavar="NAME", help="Deploy to the project's preview of this name, making it if need be.")
@click.option("--strict", is_flag=True, help="Keep it from going live if it brings an error.")
@json_option
@login.in_project
def deploy(api: Any, folder: Path, preview: str | None, strict: bool, as_json: bool) -> None:
    """Upload FOLDER, less what git would ignore, and wait for its build. Exits with 1 if there is any error."""
    from dagyard.client import deploy as client

    def say(log: str) -> None:
        click.echo(plain_lines(log), nl=False, err=True)

    result = client.deploy(api, folder.resolve(), preview=preview, strict=strict, say=say)
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(map(plain, client.lines(result))))
    sys.exit(bool(result["errors"]))


for _command in (login.login, login.logout, login.projects, dags.dags, runs.runs, tasks.tasks):
    main.add_command(_command)
for _command in (settings.variables, settings.connections, settings.pools, admin, manage):
    main.add_command(_command)


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes commands and DAGs: eval "$(dagyard completion bash)"."""
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "dagyard", "_DAGYARD_COMPLETE", f"{shell}_source")


@main.command()
def doctor() -> None:
    """Say which walls and limits this host enforces. Run it as `dagyard up` is run."""
    from dagyard.embedded.doctor import report

    for line in report():
        click.echo(line)
