"""Names that Airflow or a provider once had. Modules are given without the leading `airflow.`.

`bin/list-removed-names` writes the table from the releases themselves.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

# Those that the runtime makes anew on today's providers: each is a function in `airflow.legacy.adapters`.
ADAPTED = frozenset({
    "JdbcOperator", "MsSqlOperator", "MySqlOperator", "OracleOperator", "PostgresOperator", "RedshiftSQLOperator",
    "SimpleHttpOperator", "SnowflakeOperator", "SqliteOperator", "TrinoOperator", "VerticaOperator",
})  # fmt: skip
# What the table's sources no longer record, or record wrongly for today.
_BY_HAND = """
contrib.hooks.snowflake_hook:SnowflakeHook providers.snowflake.hooks.snowflake:SnowflakeHook
contrib.kubernetes.secret:Secret providers.cncf.kubernetes.secret:Secret
contrib.operators.snowflake_operator:SnowflakeOperator providers.snowflake.operators.snowflake:SnowflakeOperator
hooks.dbapi:DbApiHook providers.common.sql.hooks.sql:DbApiHook
kubernetes.kube_client:get_kube_client providers.cncf.kubernetes.kube_client:get_kube_client
kubernetes.kube_client:_disable_verify_ssl providers.cncf.kubernetes.kube_client:_disable_verify_ssl
kubernetes.kube_client:_enable_tcp_keepalive providers.cncf.kubernetes.kube_client:_enable_tcp_keepalive
kubernetes.pod_generator:PodGenerator providers.cncf.kubernetes.pod_generator:PodGenerator
kubernetes.secret:Secret providers.cncf.kubernetes.secret:Secret
operators.generic_transfer:GenericTransfer providers.common.sql.operators.generic_transfer:GenericTransfer
operators.sensors:HttpSensor providers.http.sensors.http:HttpSensor
operators.sensors:S3KeySensor providers.amazon.aws.sensors.s3:S3KeySensor
operators.sensors:SqlSensor providers.common.sql.sensors.sql:SqlSensor
"""


class Fate(NamedTuple):
    """Where a name is in the end, and whether only releases below some version have it there."""

    module: str
    name: str
    below: str = ""


@functools.cache
def table() -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for line in filter(None, (Path(__file__).with_suffix(".txt").read_text() + _BY_HAND).splitlines()):
        old, fate = line.split()
        module, name = old.split(":")
        found.setdefault(module, {})[name] = fate
        if (package := module.rpartition(".")[0]) in ("operators", "hooks"):  # As before 1.10.
            found.setdefault(package, {}).setdefault(name, fate)
    return found


def fate(module: str, name: str) -> Fate:
    while ":" in (entry := table().get(module, {}).get(name, "")):
        module, name = entry.split(":")
    return Fate(module, name, entry.removeprefix("<"))
