"""Kerberos, which some providers' modules import whether or not it is used."""

from __future__ import annotations

import re
import socket
from typing import Any, NoReturn

from airflow.exceptions import AirflowException


def renew_from_kt(*_: Any, **__: Any) -> NoReturn:
    raise AirflowException("Dagyard renews no Kerberos ticket. Run kinit in the task.")


def get_kerberos_principal(principal: str | None) -> str | None:
    return principal and principal.replace("_HOST", socket.getfqdn())


get_kerberos_principle = get_kerberos_principal


def get_components(principal: str | None) -> list[str] | None:
    return re.split(r"[/@]", principal) if principal else None


def replace_hostname_pattern(components: list[str], host: str | None = None) -> str:
    return f"{components[0]}/{(host or socket.getfqdn()).lower()}@{components[2]}"
