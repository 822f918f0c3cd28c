"""Calls to a server."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import requests

from dagyard.errors import InvalidError, MissingError

Json = dict[str, Any]
_TIMEOUT = (15, 300)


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
            body = {} if response.status_code == 204 else dict(response.json())
        except (ValueError, TypeError):
            raise UnreachableError(f"{self.url} answered {response.status_code}, and not as Dagyard does.") from None
        if not response.ok:
            if isinstance(detail := body.get("detail", response.reason), list):
                detail = " ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in detail)
            raise (MissingError if response.status_code == 404 else InvalidError)(detail)
        return body


class ProjectClient:
    """Version 2 of a project's Airflow API. A path is given in parts, each of which stays one part."""

    def __init__(self, client: Client, project: str) -> None:
        self.client, (self.org, _, self.slug) = client, project.partition("/")
        if not (self.org and self.slug):
            raise InvalidError(f"Name the project as ORGANIZATION/PROJECT, not as {project}.")

    def call(self, method: str, *parts: object, body: Json | None = None, **query: Any) -> Json:
        if any(not str(part).strip(".") for part in parts):
            raise InvalidError("A name cannot be empty, or only dots.")
        path = "/".join(quote(str(part), safe="") for part in (self.org, self.slug, "api", "v2", *parts))
        return self.client.call(method, f"/airflow/{path}", json=body, params=query)

    def own(self, method: str, path: str, **options: Any) -> Json:
        """A call of Dagyard's own API."""
        place = f"/api/orgs/{quote(self.org, safe='')}/projects/{quote(self.slug, safe='')}"
        return self.client.call(method, f"{place}/{path}", **options)

    def get(self, *parts: object, **query: Any) -> Json:
        return self.call("GET", *parts, **query)

    def every(self, key: str, *parts: object, **query: Any) -> Iterator[Json]:
        offset, total = 0, 1
        while offset < total:
            page = self.get(*parts, limit=100, offset=offset, **query)
            yield from page[key]
            offset, total = offset + 100, page["total_entries"]
