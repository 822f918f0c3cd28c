"""Trying a Connection as a task would use it."""

from __future__ import annotations

import socket
from urllib.parse import urlsplit

from airflow.exceptions import AirflowException
from airflow.models.connection import Connection
from dagyard_runner import loader, tunnels


def _dial(connection: Connection) -> tuple[bool, str]:
    url = urlsplit(
        host if "://" in (host := connection.host or "") else f"{connection.schema or connection.conn_type}://"
    )
    port = connection.port or url.port or {"https": 443, "http": 80}.get(url.scheme)
    if not (connection.host and port):
        return False, "No installed provider can test this type, and it has no host and port to try."
    socket.create_connection((url.hostname or host, port), 15).close()
    return True, "Its port answers. No installed provider can test this type, so the login was not tried."


def test(conn_id: str) -> tuple[bool, str]:
    try:
        if (ssh := Connection.as_stored(conn_id).tunnel()) and (problem := tunnels.problem(ssh)):
            return False, f"The SSH tunnel failed: {problem}"
        connection = Connection.get(conn_id)
        try:
            own_test = connection.get_hook().test_connection
        except (AirflowException, AttributeError):
            return _dial(connection)
        worked, words = own_test()
        return bool(worked), str(words)[:2000]
    except Exception as error:
        return False, loader.summary(error)
