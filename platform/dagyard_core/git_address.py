"""Where a git repository is. Only forms that lead over HTTP or SSH to a named host are understood."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace
from urllib.parse import unquote

_HOST = r"(?P<host>[A-Za-z0-9][A-Za-z0-9._-]{0,252})"
_PATH = r"(?P<path>[^-:\s\x00-\x1f\x7f?#][^\s\x00-\x1f\x7f?#]{0,1000})"
_USER = r"(?:(?P<user>\w[\w.+-]{0,200})@)"
_FORMS = (
    rf"(?P<scheme>(?i:https?))://(?:(?P<user>[^\s:/]*)(?::(?P<password>[^\s/]*))?@)?{_HOST}(?::(?P<port>[0-9]{{1,5}}))?/{_PATH}",
    rf"(?P<scheme>ssh)://{_USER}?{_HOST}(?::(?P<port>[0-9]{{1,5}}))?/{_PATH}",
    rf"{_USER}?{_HOST}:(?!//){_PATH}",
)
_PORTS = {"https": 443, "http": 80, "ssh": 22, "": 22}


@dataclass(frozen=True)
class GitAddress:
    scheme: str  # Empty for git@host:path.
    host: str
    port: int
    path: str
    user: str = ""
    password: str = ""

    @classmethod
    def parse(cls, text: str) -> GitAddress:
        if not (match := next(filter(None, (re.fullmatch(form, text.strip()) for form in _FORMS)), None)):
            raise ValueError("it must look like https://host/team/repo.git or git@host:team/repo.git")
        parts = match.groupdict("")
        scheme = parts.get("scheme", "").lower()
        if not 0 < (port := int(parts.get("port") or _PORTS[scheme])) < 65536:
            raise ValueError(f"{port} is not a port")
        user, password = unquote(parts["user"]), unquote(parts.get("password", ""))
        return cls(scheme, parts["host"].lower(), port, parts["path"], user, password)

    @property
    def is_ssh(self) -> bool:
        return self.scheme in ("ssh", "")

    @property
    def origin(self) -> str:
        """With no password, and with a user only for SSH."""
        user = f"{self.user}@" if self.is_ssh and self.user else ""
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{user}{self.host}{port}" if self.scheme else f"{user}{self.host}"

    def __str__(self) -> str:
        return f"{self.origin}{'/' if self.scheme else ':'}{self.path}"

    def of_submodule(self, url: str) -> GitAddress:
        """One on the same host is reached as this one is, where it would otherwise lack the credential."""
        if url.startswith(("./", "../")):
            return self.parse(str(replace(self, path=posixpath.normpath(f"{self.path}/{url}"))))
        other = self.parse(url)
        if other.is_ssh and not self.is_ssh and other.host == self.host:
            return replace(self, path=other.path.lstrip("/"))
        if other.scheme == "http" and other.origin != self.origin:
            raise ValueError("it must not use plain http://")
        return other
