"""Reading a page of rows. Parsing their dates and building their models through the ORM took half of a list's time."""

from __future__ import annotations

import json
from typing import Any, TypeVar

import psycopg
from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Model, QuerySet
from django.db.models.base import ModelState

from dagyard.db import JSONTextField

M = TypeVar("M", bound=Model)


def _tuples(rows: QuerySet[Any]) -> list[tuple[Any, ...]]:
    try:
        statement, parameters = rows.query.sql_with_params()
    except EmptyResultSet:
        return []
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        # It is not prepared, since the best plan depends on the values.
        return cursor.execute(statement, parameters, binary=True, prepare=False).fetchall()


def fetch(rows: QuerySet[M]) -> list[M]:
    """The same as `list(rows)`."""
    model, query = rows.model, rows.query
    fields = model._meta.concrete_fields
    texts = [field.attname for field in fields if isinstance(field, JSONTextField)]
    converts = sum(hasattr(field, "from_db_value") for field in fields) > len(texts)
    if converts or query.select_related or query.deferred_loading[0] or query.annotation_select:
        return list(rows)
    names, found = [field.attname for field in fields], []
    for values in _tuples(rows):
        own = vars(row := model.__new__(model))
        own.update(zip(names, values, strict=True), _state=(state := ModelState()))
        state.adding, state.db = False, connection.alias
        for name in texts:
            own[name] = own[name] and json.loads(own[name])
        found.append(row)
    return found
