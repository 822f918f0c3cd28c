"""Helpers for the few statements that the ORM cannot express, or would slow down."""

from __future__ import annotations

import json
from typing import Any, TypeVar

import psycopg
from django.db import InterfaceError, OperationalError, connection, models
from psycopg.rows import namedtuple_row

# A lost connection or a deadlock: no fault of what was written, so it pays to try again.
PASSING_ERRORS = (OperationalError, InterfaceError)
M = TypeVar("M", bound=models.Model)


def query(statement: str, /, **parameters: Any) -> list[Any]:
    """Run SQL as a prepared statement. No scope applies: the statement itself must name its project."""
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection, row_factory=namedtuple_row) as cursor:
        cursor.execute(statement, parameters, prepare=True)
        return cursor.fetchall() if cursor.description else []


def first(model: type[M], statement: str, /, **parameters: Any) -> M | None:
    """The first row of `SELECT table.*` as a model, for the look-ups that every request makes.

    Columns after those become attributes.
    """
    for row in query(statement, **parameters):
        fields = model._meta.concrete_fields
        values = [getattr(row, field.attname) for field in fields]
        for position, field in enumerate(fields):
            if isinstance(field, JSONTextField):
                values[position] = field.from_db_value(values[position], None, connection)
        found = model.from_db(connection.alias, [field.attname for field in fields], values)
        vars(found).update(zip(row._fields[len(fields) :], row[len(fields) :], strict=True))
        return found
    return None


class JSONTextField(models.Field[Any, Any]):
    """JSON kept as text. `jsonb` would reorder its keys and refuse a NUL."""

    def db_type(self, connection: Any) -> str:
        return "text"

    def from_db_value(self, value: str | None, expression: object, connection: object) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else json.dumps(value)


def prefer_indexes() -> None:
    """For a connection that runs the same few statements all day.

    Their plans are kept, and one made while a table was small would go on scanning it once it is large. Only a plain
    index scan also marks the entries of finished rows as dead, which keeps the queues' indexes quick between vacuums.
    """
    with connection.cursor() as cursor:
        for method in ("seqscan", "bitmapscan", "hashjoin", "mergejoin"):
            cursor.execute(f"SET enable_{method} = off")
        cursor.execute("SET plan_cache_mode = force_generic_plan")


def first_line(error: object) -> str:
    """The lines after it may quote a tenant's data."""
    return str(error).partition("\n")[0]
