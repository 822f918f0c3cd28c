"""A Connection as a URI, in the form that Airflow reads and writes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

# Airflow stores these when it is installed. Here each holds until a project stores its own.
IMPLIED = {
    "aws_default": {"conn_type": "aws"},
    "fs_default": {"conn_type": "fs", "extra": '{"path": "/"}'},
    "google_cloud_default": {"conn_type": "google_cloud_platform", "schema": "default"},
    "sqlite_default": {"conn_type": "sqlite", "host": "/tmp/sqlite_default.db"},
}
TUNNEL = "ssh_tunnel"  # In an extra: the id of the SSH Connection through which this one's host is reached.
_WHOLE_EXTRA = "__extra__"
_URI = re.compile(
    r"(?P<conn_type>[A-Za-z][\w+.-]*)://(?P<protocol>[A-Za-z][\w+.-]*://)?"
    r"(?:(?P<login>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<host>\[[^\]/]*\]|[^:/?#@]*)(?::(?P<port>[0-9]{0,5}))?"
    r"(?:/(?P<schema>[^?#@]*))?(?:\?(?P<query>[^#]*))?"
)


def extras(extra: str | None) -> dict[str, Any]:
    try:
        parsed = json.loads(extra or "{}")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def from_uri(uri: str) -> dict[str, Any]:
    if not (match := _URI.fullmatch(uri.strip())):
        # The message must not repeat the URI, which holds the password.
        raise ValueError(
            "The URI is not of the form type://login:password@host:port/schema?name=value. "
            "Percent-encode any / ? # or @ in its parts: a slash is %2F."
        )
    fields: dict[str, Any] = {name: match[name] and unquote(match[name]) for name in ("login", "password", "schema")}
    conn_type = match["conn_type"].lower().replace("-", "_")
    host = unquote(match["host"].strip("[]"))
    query = dict(parse_qsl(match["query"] or "", keep_blank_values=True))
    return fields | {
        "conn_type": "postgres" if conn_type == "postgresql" else conn_type,
        "host": host and (match["protocol"] or "") + host,
        "port": int(match["port"]) if match["port"] else None,
        "extra": query.get(_WHOLE_EXTRA, json.dumps(query)) if query else None,
    }


def to_uri(fields: Mapping[str, Any]) -> str:
    def part(prefix: str, name: str) -> str:
        return prefix + quote(str(fields[name]), safe="") if fields.get(name) else ""

    protocol, separator, host = (fields.get("host") or "").rpartition("://")
    user = part("", "login") + part(":", "password")
    at = "@" if user or (fields.get("port") and not host) else ""
    uri = f"{(fields.get('conn_type') or '').lower().replace('_', '-')}://{protocol}{separator}{user}{at}"
    uri += quote(host, safe="") + part(":", "port") + part("/", "schema")
    if extra := fields.get("extra"):
        query = extras(extra)
        if not query or _WHOLE_EXTRA in query or not all(isinstance(value, str) for value in query.values()):
            query = {_WHOLE_EXTRA: extra}
        uri += ("?" if fields.get("schema") else "/?") + urlencode(query)
    return uri
