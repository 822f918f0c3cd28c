"""Which server, token and project a command is for."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dagyard.client.output import json_option, say, table
from dagyard.errors import InvalidError

if TYPE_CHECKING:
    from dagyard.client.api import Client, ProjectClient

Command = Callable[..., Any]
_LOCAL = "http://127.0.0.1:8080"
_url_option = click.option("--url", envvar="DAGYARD_URL", show_envvar=True, help="The server.")
_token_option = click.option("--token", envvar="DAGYARD_TOKEN", show_envvar=True, help="An API token.")
_project_option = click.option("--project", envvar="DAGYARD_PROJECT", show_envvar=True, help="As ORGANIZATION/PROJECT.")


def _file() -> Path:
    return Path(click.get_app_dir("dagyard"), "login.json")


def _saved(url: str | None) -> dict[str, str]:
    """Nothing of it is for another server."""
    try:
        saved = dict(json.loads(_file().read_bytes()))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise InvalidError(f"{_file()} cannot be read ({error}). Run `dagyard logout`, and log in again.") from None
    return saved if not url or url.rstrip("/") == saved.get("url") else {}


def _save(**login: str | None) -> None:
    _file().parent.mkdir(parents=True, exist_ok=True)
    with open(_file(), "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        json.dump(login, file)


def _connect(url: str | None, token: str | None) -> Client:
    from dagyard.client.api import Client

    saved = _saved(url)
    if not (token := token or saved.get("token")):
        raise InvalidError("Run `dagyard login` first, or give --token.")
    return Client(url or saved.get("url", _LOCAL), token)


def _connect_project(url: str | None, token: str | None, project: str | None) -> ProjectClient:
    from dagyard.client.api import ProjectClient

    client = _connect(url, token)
    if not (project := project or _saved(url).get("project")):
        raise InvalidError("Choose a project with `dagyard projects use`, or give --project.")
    return ProjectClient(client, project)


def on_server(command: Command) -> Command:
    @functools.wraps(command)
    def connected(url: str | None, token: str | None, **arguments: Any) -> Any:
        return command(_connect(url, token), **arguments)

    return _url_option(_token_option(connected))


def in_project(command: Command) -> Command:
    @functools.wraps(command)
    def connected(url: str | None, token: str | None, project: str | None, **arguments: Any) -> Any:
        return command(_connect_project(url, token, project), **arguments)

    return _project_option(_url_option(_token_option(connected)))


def _dag_ids(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    try:
        api = _connect_project(*(context.params.get(name) for name in ("url", "token", "project")))
        found = api.get("dags", dag_id_prefix_pattern=start, limit=100)["dags"]
    except InvalidError:
        return []
    return [dag["dag_id"] for dag in found if dag["dag_id"].startswith(start)]


def dag_argument(name: str = "dag_id", **options: Any) -> Callable[[Command], Command]:
    return click.argument(name, shell_complete=_dag_ids, **options)


@click.command()
@click.argument("url", default=_LOCAL, envvar="DAGYARD_URL")
@click.option("--token", prompt=True, hide_input=True, help="From your account's page. Asked for if it is left out.")
def login(url: str, token: str) -> None:
    """Remember a server and a token, for the commands that follow."""
    from dagyard.client.api import Client

    me = (client := Client(url, token)).call("GET", "/api/me")
    project = me["projects"][0] if len(me["projects"]) == 1 else None
    _save(url=client.url, token=token.strip(), project=project)
    then = f"The project is {project}." if project else "Choose a project with `dagyard projects use`."
    say(f"Logged in as {me['user']}. {then}")


@click.command()
def logout() -> None:
    """Forget the token. It stays valid until it is revoked."""
    _file().unlink(missing_ok=True)


@click.group()
def projects() -> None:
    """List, create and choose projects."""


@projects.command("list")
@on_server
@json_option
def list_projects(client: Client, as_json: bool) -> None:
    """Those that the token opens."""
    table([{"project": name} for name in client.call("GET", "/api/me")["projects"]], ["project"], as_json=as_json)


@projects.command()
@click.argument("name")
@click.option("--airflow", type=click.Choice(["2", "3"]), help="Whose rules to follow.  [default: inferred]")
@on_server
def create(client: Client, name: str, airflow: str | None) -> None:
    """Make one in the token's organization."""
    org = client.call("GET", "/api/me")["organization"]
    body = {"slug": name.removeprefix(f"{org}/"), "airflow_version": airflow}
    say(f"{org}/{client.call('POST', f'/api/orgs/{org}/projects', json=body)['slug']}")


@projects.command()
@click.argument("name")
def use(name: str) -> None:
    """Make it the one that later commands are for."""
    if not _saved(os.environ.get("DAGYARD_URL")):
        raise InvalidError("Run `dagyard login` for this server first, or set DAGYARD_PROJECT.")
    me = _connect(None, None).call("GET", "/api/me")
    if (project := name if "/" in name else f"{me['organization']}/{name}") not in me["projects"]:
        raise InvalidError(f"You have no project {project}. `dagyard projects list` lists them.")
    _save(**_saved(None) | {"project": project})
