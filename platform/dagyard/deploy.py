"""`dagyard deploy`: a client of the API. It does not import Django."""

from __future__ import annotations

import re
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import requests

from apps.deployments import archives, folders
from dagyard.errors import InvalidError, TooLargeError

Json = dict[str, Any]
_TIMEOUT = (15, 300)
_PATIENCE_SECONDS = 60  # For a server that stops answering while we wait, as when it restarts.


class UnreachableError(InvalidError):
    pass


class Client:
    def __init__(self, url: str, token: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidError(f"The server's URL must start with https:// or http://, and is {url}.")
        if not (token := token.strip()).isascii() or not token.isprintable():
            raise InvalidError("The token holds a character that no token has.")
        self.url, self._token, self._session = url.rstrip("/"), token, requests.Session()
        self._session.auth = self._sign

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def call(self, method: str, path: str, **options: Any) -> Json:
        try:
            response = self._session.request(
                method, self.url + path, timeout=_TIMEOUT, allow_redirects=False, **options
            )
        except requests.RequestException as error:
            raise UnreachableError(f"{self.url} did not answer: {error}") from None
        try:
            body = dict(response.json())
        except (ValueError, TypeError):
            raise UnreachableError(f"{self.url} answered {response.status_code}, and not as Dagyard does.") from None
        if not response.ok:
            raise InvalidError(body.get("detail", response.reason))
        return body


def _pack(folder: Path, into: IO[bytes]) -> None:
    room = archives.UNPACKED_BYTES
    with tarfile.open(fileobj=into, mode="w:gz", compresslevel=3) as packed:
        for entry in folders.entries(folder):
            if (room := room - entry.size) < 0 or into.tell() > archives.UPLOAD_BYTES:
                raise TooLargeError(
                    f"The folder passes the size limit at {entry.name}. Name what is not code in .gitignore."
                )
            packed.add(folder / entry.name, entry.name, recursive=False)
    into.seek(0)


def deploy(
    client: Client, folder: Path, project: str, *, preview: str | None, strict: bool, say: Callable[[str], Any]
) -> Json:
    """Returns the deployment once its build has ended, with its page in `url`."""
    org, _, slug = project.partition("/")
    if not (org and slug):
        raise InvalidError(f"Name the project as ORGANIZATION/PROJECT, not as {project}.")
    name = re.sub(r"[^a-z0-9]+", "-", (preview or "").lower()).strip("-")
    if preview is not None and not name:  # As when CI's variable for it is unset.
        raise InvalidError("The preview needs a name with letters or digits in it.")
    with tempfile.TemporaryFile() as packed:
        try:
            _pack(folder, packed)
        except OSError as error:
            raise InvalidError(f"The folder cannot be read: {error}") from None
        if name:
            slug = client.call("PUT", f"/api/orgs/{org}/projects/{slug}/previews/{name}", json={})["slug"]
        path = f"/api/orgs/{org}/projects/{slug}/deployments"
        deployment = client.call(
            "POST", path, files={"archive": (f"{folder.name}.tar.gz", packed)}, data={"strict": strict}
        )
    said, answered_at, pause = "", time.monotonic(), 0.05
    while deployment["status"] == "building":
        time.sleep(pause := min(pause * 1.2, 1))
        try:
            deployment, answered_at = client.call("GET", f"{path}/{deployment['number']}"), time.monotonic()
        except UnreachableError:
            if time.monotonic() - answered_at > _PATIENCE_SECONDS:
                raise
        if deployment["log"].startswith(said):
            say(deployment["log"][len(said) :])
        said = deployment["log"]
    return deployment | {"url": f"{client.url}/p/{org}/{slug}/deployments/{deployment['number']}"}


def lines(deployment: Json) -> Iterator[str]:
    yield from (f"{dag_id}: {'; '.join(changes)}" for dag_id, changes in deployment["dag_changes"].items())
    yield from (f"warning: {warning}" for warning in deployment["warnings"])
    yield from (
        f"missing: the {need['kind']} {need['name']}, named in {need['file']}" for need in deployment["missing"]
    )
    for error in deployment["errors"]:
        place = "".join(f"{part}:" for part in (error["file"], error["line"]) if part)
        yield f"{place} error: {error['message']}".lstrip()
    yield f"Deployment {deployment['number']} is {deployment['status']}: {deployment['url']}"
