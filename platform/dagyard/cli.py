"""The `dagyard` command. Each command imports what it needs, so that the others start quickly."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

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
}


class _Commands(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _AS_IN_AIRFLOW_1.get(cmd_name) or super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InvalidError, StartError) as error:
            raise click.ClickException(plain_lines(error)) from None


def _use_data(_context: click.Context, _option: click.Parameter, folder: Path | None) -> DataFolder:
    if folder:
        os.environ["DAGYARD_DATA"] = str(folder.resolve())
    return DataFolder.current()


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_use_data,
    help="The folder for everything that is stored.  [default: $DAGYARD_DATA, or ~/.local/share/dagyard]",
)
email_option = click.option("--email", required=True, help="The user's email address.")


@contextmanager
def _django(data: DataFolder, *, migrated: bool = True) -> Iterator[None]:
    import django
    from django.core.management import call_command
    from django.db import connection

    from dagyard.embedded.services import borrowed

    with borrowed(data) as started:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dagyard.settings")
        django.setup()
        if started and migrated:
            call_command("migrate", verbosity=0)
        try:
            yield
        finally:
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


@click.group(cls=_Commands)
@click.version_option(package_name="dagyard")
def main() -> None:
    """Dagyard runs Airflow DAGs, unchanged."""


@main.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@data_option
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="The port on 127.0.0.1.")
def up(folder: Path | None, data: DataFolder, port: int) -> None:
    """Run the whole service in the foreground.

    With FOLDER, deploy it to the project "starter", and again whenever a file in it is saved.
    """
    from dagyard.embedded.up import run

    run(data, port, folder.resolve() if folder else None)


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
for _command in (settings.variables, settings.connections, settings.pools):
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


@main.group()
def admin() -> None:
    """Commands for whoever runs the service. They work on its data folder, whether or not it is up."""


@admin.command()
@data_option
@email_option
@click.option("--org", required=True, help="The organization's short name.")
def token(data: DataFolder, email: str, org: str) -> None:
    """Print a new API token, making the user and the organization if they are missing."""
    with _django(data):
        from apps.accounts import services, tokens
        from apps.audit.services import COMMAND_LINE, audit

        owner = services.owner_ensure(email=email, slug=org)
        audit(COMMAND_LINE, owner.organization, "made an owner's token", owner.user.email)
        click.echo(tokens.token_create(user=owner.user, place=owner.organization, name="dagyard admin token"))


@admin.command("sign-in-link")
@data_option
@email_option
def sign_in_link(data: DataFolder, email: str) -> None:
    """Print a link that signs a user in, once."""
    with _django(data):
        from apps.accounts import services
        from apps.audit.services import COMMAND_LINE, audit_account

        audit_account(COMMAND_LINE, user := services.user_find(email), "made a sign-in link")
        click.echo(services.sign_in_link_create(user=user))


@admin.command("remove-second-factor")
@data_option
@email_option
def remove_second_factor(data: DataFolder, email: str) -> None:
    """For a user who has lost both their authenticator and their recovery codes."""
    with _django(data):
        from allauth.mfa.models import Authenticator

        from apps.accounts import services
        from apps.audit.services import COMMAND_LINE, audit_account

        audit_account(COMMAND_LINE, user := services.user_find(email), "removed the second factor")
        Authenticator.objects.filter(user=user).delete()


@admin.command()
@data_option
@email_option
@click.option("--revoke", is_flag=True, help="Take it away.")
def operator(data: DataFolder, email: str, revoke: bool) -> None:
    """Let a user open the operator's page, which sets quotas and suspends organizations."""
    with _django(data):
        from apps.accounts import services
        from apps.audit.services import COMMAND_LINE, audit_account

        audit_account(COMMAND_LINE, user := services.user_find(email), f"{'un' * revoke}made an operator")
        user.is_superuser = not revoke
        user.save(update_fields=["is_superuser"])


@admin.command("rotate-key")
@data_option
def rotate_key(data: DataFolder) -> None:
    """Make a new master key and wrap every key in it. The service can stay up."""
    with _django(data):
        from apps.vault.rotation import rotate

        click.echo(f"The new master key wraps {rotate()} keys. Back up {data.root / 'keys.json'} again.")


@main.command(hidden=True, context_settings={"ignore_unknown_options": True})
@data_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(data: DataFolder, arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands."""
    with _django(data, migrated=False):
        from django.core.management import execute_from_command_line

        execute_from_command_line(["manage.py", *arguments])
