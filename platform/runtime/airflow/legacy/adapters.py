"""Classes that providers have dropped, made anew on what they have now."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from airflow.models.baseoperator import BaseOperator
from airflow.utils.module_loading import import_string


class _Database(NamedTuple):
    conn_id: str  # The argument that names it.
    default: str
    for_the_hook: tuple[str, ...] = ()  # Arguments that go on to the hook, as `old` or `old:new`.
    rows_as_dicts: bool = False


_SNOWFLAKE = ("warehouse", "database", "role", "schema", "authenticator", "session_parameters")
_DATABASES = {
    "JdbcOperator": _Database("jdbc_conn_id", "jdbc_default"),
    "MsSqlOperator": _Database("mssql_conn_id", "mssql_default", ("database:schema",)),
    "MySqlOperator": _Database("mysql_conn_id", "mysql_default", ("database:schema",)),
    "OracleOperator": _Database("oracle_conn_id", "oracle_default"),
    "PostgresOperator": _Database("postgres_conn_id", "postgres_default", ("database", "runtime_parameters:options")),
    "RedshiftSQLOperator": _Database("redshift_conn_id", "redshift_default"),
    "SnowflakeOperator": _Database("snowflake_conn_id", "snowflake_default", _SNOWFLAKE, rows_as_dicts=True),
    "SqliteOperator": _Database("sqlite_conn_id", "sqlite_default"),
    "TrinoOperator": _Database("trino_conn_id", "trino_default"),
    "VerticaOperator": _Database("vertica_conn_id", "vertica_default"),
}
# Airflow 1.10's names for arguments of Google's operators.
_GOOGLE = {
    **dict.fromkeys(("bigquery_conn_id", "google_cloud_storage_conn_id", "google_cloud_conn_id"), "gcp_conn_id"),
    "bql": "sql",
}


def _sql_operator(name: str, database: _Database) -> type:
    base: Any = import_string("airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator")

    class Operator(base):  # type: ignore[misc]
        extra_arguments = (database.conn_id, *(each.partition(":")[0] for each in database.for_the_hook))

        def __init__(self, *, hook_params: Any = None, **kwargs: Any) -> None:
            own = {}
            conn_id = kwargs.pop(database.conn_id, self._defaults.get(database.conn_id, database.default))
            for old, _, new in (each.partition(":") for each in database.for_the_hook):
                if (value := kwargs.pop(old, self._defaults.get(old))) is not None:
                    is_options = old == "runtime_parameters"
                    own[new or old] = (
                        " ".join(f"-c {key}={each}" for key, each in value.items()) if is_options else value
                    )
            # default_args may hold another operator's conn_id or database, which this one never took.
            fixed = {"conn_id": conn_id, "database": None, "hook_params": own | (hook_params or {})}
            super().__init__(**fixed | kwargs)
            setattr(self, database.conn_id, conn_id)

        def _process_output(self, results: list[Any], descriptions: list[Any]) -> Any:
            if not database.rows_as_dicts:
                return super()._process_output(results, descriptions)
            names = [[column[0] for column in description or ()] for description in descriptions]
            return [
                [dict(zip(each, row, strict=False)) for row in rows or ()]
                for each, rows in zip(names, results, strict=False)
            ]

    Operator.__name__ = Operator.__qualname__ = name
    return Operator


@functools.cache
def rebuild(name: str) -> type:
    if name == "SimpleHttpOperator":
        return type(name, (import_string("airflow.providers.http.operators.http.HttpOperator"),), {})
    return _sql_operator(name, _DATABASES[name])


@functools.cache
def _aws_hook(base: Any) -> type:
    class AwsHook(base):  # type: ignore[misc]
        """In Airflow 1.10 one hook served every service, which each call named."""

        def _for(self, **service: str) -> Any:
            return base(self.aws_conn_id, verify=self._verify, **service)

        def get_client_type(
            self, client_type: Any = None, region_name: Any = None, config: Any = None, **more: Any
        ) -> Any:
            if self.client_type or self.resource_type:  # A subclass of today's kind.
                return super().get_client_type(region_name=region_name, config=config, **more)
            return self._for(client_type=client_type).get_client_type(region_name=region_name, config=config)

        def get_resource_type(self, resource_type: Any = None, region_name: Any = None, config: Any = None) -> Any:
            hook = self._for(resource_type=resource_type or self.resource_type)
            return hook.get_resource_type(region_name=region_name, config=config)

    return AwsHook


def adapt(old_name: str, found: Any) -> Any:
    """What an old name stands for, given what now has its place."""
    if old_name == "AwsHook":
        return _aws_hook(found)
    if isinstance(found, type) and issubclass(found, BaseOperator) and ".providers.google." in found.__module__:
        found.old_arguments = _GOOGLE
    return found
