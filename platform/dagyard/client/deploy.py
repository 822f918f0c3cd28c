"""What `dagyard deploy` does."""

from __future__ import annotations

import re
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from apps.deployments import archives, folders
from dagyard.client.api import Json, ProjectClient, UnreachableError
from dagyard.errors import InvalidError, TooLargeError

_PATIENCE_SECONDS = 60  # For a server that stops answering while we wait, as when it restarts.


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


def deploy(api: ProjectClient, folder: Path, *, preview: str | None, strict: bool, say: Callable[[str], Any]) -> Json:
    """Returns the deployment once its build has ended, with its page in `url`."""
    client, org, slug = api.client, api.org, api.slug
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
