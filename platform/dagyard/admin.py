"""`dagyard admin`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from dagyard import config, outside
from dagyard.config import DataFolder
from dagyard.errors import StartError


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
    from django.db import connection

    from dagyard.embedded.services import borrowed

    config.check()
    with borrowed(data) as started:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dagyard.settings")
        django.setup()
        if migrated and (started or outside.database()):
            from dagyard.embedded import schema

            schema.upgrade()
        try:
            yield
        finally:
            connection.close()
            connection.close_pool()  # type: ignore[attr-defined]


@click.group()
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

        click.echo(f"The new master key wraps {rotate()} keys. Back up {data.keys_file} again.")


@admin.command()
@data_option
def status(data: DataFolder) -> None:
    """List the workers. Exits with 1 if a part of the service is down."""
    with _django(data, migrated=False):
        from dagyard import health, probes

        for each in health.workers_if_known():
            doing = f"{each.running} of {each.slots} slots, {each.sandboxes} sandboxes, {each.queues}"
            click.echo(f"{each.name}: {doing}{', stopping' * each.is_stopping}")
        click.echo((problem := probes.database_trouble() or health.trouble()) or "All is well.")
        sys.exit(bool(problem))


@admin.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@data_option
@click.option("--with-keys", is_flag=True, help="Include the master key, so that the backup alone opens every secret.")
def backup(folder: Path, data: DataFolder, with_keys: bool) -> None:
    """Copy the database, storage and projects' disks into FOLDER, a new one. The service can stay up."""
    if not data.keys():
        raise StartError(f"{data.shared} holds no Dagyard. Name its folder with --data.")
    with _django(data, migrated=False):
        from dagyard.backups import copying

        click.echo(copying.make(folder.resolve(), with_keys=with_keys))


@admin.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@data_option
@click.option("--keys", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="The old keys.json.")
def restore(folder: Path, data: DataFolder, keys: Path | None) -> None:
    """Put the backup in FOLDER into an empty data folder and database."""
    from dagyard.backups import manifest

    manifest.put_keys(folder, data, keys or folder / "keys.json")
    with _django(data, migrated=False):
        from dagyard.backups import copying

        click.echo(copying.restore(folder.resolve()))


@click.command(hidden=True, context_settings={"ignore_unknown_options": True})
@data_option
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def manage(data: DataFolder, arguments: tuple[str, ...]) -> None:
    """Run one of Django's commands."""
    with _django(data, migrated=False):
        from django.core.management import execute_from_command_line

        execute_from_command_line(["manage.py", *arguments])
