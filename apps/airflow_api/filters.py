"""Query parameters that narrow a list."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from django.db.models import F, Func, JSONField, Lookup, Q, TextField, Value
from django.db.models.functions import Cast
from django.http import QueryDict
from rest_framework import serializers

from dagyard import db
from dagyard.errors import InvalidError

Filter = Callable[[str, list[str]], Q]  # From a parameter's name and values.
AnyField = serializers.Field


def parse(field: AnyField[Any, Any, Any, Any], name: str, text: str) -> Any:
    try:
        return field.run_validation(text)
    except serializers.ValidationError as error:
        raise serializers.ValidationError({name: error.detail}) from None


def listed(values: Iterable[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def any_of(conditions: Iterable[Any]) -> Q:
    return Q(*conditions, _connector=Q.OR)


def one_of(column: str, choices: Iterable[str] = ()) -> Filter:
    def matching(name: str, values: list[str]) -> Q:
        wanted = set(listed(values))
        if (known := list(choices)) and (unknown := wanted.difference(known)):
            raise InvalidError(f"{name} cannot be {', '.join(unknown)}. It is one of: {', '.join(known)}.")
        return Q(**{f"{column}__in": wanted}) | (Q(**{column: None}) if wanted & {"none", "no_status"} else Q())

    return matching


def compared(lookup: str, field: Callable[[], AnyField[Any, Any, Any, Any]]) -> Filter:
    return lambda name, values: any_of((lookup, parse(field(), name, value)) for value in listed(values))


def equal(column: str) -> Filter:
    return lambda name, values: Q(**{column: values[-1]})


def holding(column: str, texts: Iterable[str]) -> list[Q]:
    """For a column that is a list in JSON."""
    return [Q(**{f"{column}__contains": json.dumps(text)}) for text in texts]


def inside(column: str, *path: str) -> Func:
    """A value in a column of JSON, as text. PostgreSQL refuses to read JSON that holds a NUL or half a pair."""
    unreadable = Value(r"\\u(0000|d[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..\\u)d[c-f]..)"), Value(r"\\ufffd"), Value("g")
    document = Cast(Func(column, *unreadable, function="regexp_replace", output_field=TextField()), JSONField())
    return Func(document, *map(Value, path), function="jsonb_extract_path_text", output_field=TextField())


class _Like(Lookup[Any]):
    def __init__(self, operator: str, text: F, pattern: Value) -> None:
        super().__init__(text, pattern)
        self._operator = operator

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        (left, of_left), (right, of_right) = (
            self.process_lhs(compiler, connection),
            self.process_rhs(compiler, connection),
        )
        return f"{left} {self._operator} {right}", [*of_left, *of_right]


def _likes(name: str, values: list[str]) -> list[str]:
    """The LIKE patterns of which a text must match one. With none, any text does."""
    parts = [part.strip() for part in values[-1].split("|") if part.strip()]
    if values[-1] and not parts:
        raise InvalidError(f"{name} holds nothing to match. For everything, it is ~.")
    if "~" in parts:
        return []
    if not name.endswith("_prefix_pattern"):
        return [f"%{part}%" for part in parts]
    return [re.sub(r"[\\%_]", r"\\\g<0>", re.sub(r"[\W_]+$", "", part[:300]) or part) + "%" for part in parts]


def _operator(name: str) -> str:
    return "LIKE" if name.endswith("_prefix_pattern") else "ILIKE"


def like(column: str) -> Filter:
    return lambda name, values: any_of(_Like(_operator(name), F(column), Value(each)) for each in _likes(name, values))


def patterns(**columns: str) -> dict[str, Filter]:
    """`name_pattern` and `name_prefix_pattern`. In both, `|` parts alternatives and `~` matches anything."""
    return {f"{name}{kind}_pattern": like(column) for name, column in columns.items() for kind in ("", "_prefix")}


def texts_matching(name: str, values: list[str], texts: set[str]) -> set[str]:
    if not (likes := _likes(name, values)):
        return texts
    statement = f"SELECT text FROM unnest(%(texts)s::text[]) text WHERE text {_operator(name)} ANY(%(likes)s::text[])"
    return {row.text for row in db.query(statement, texts=[each for each in texts if "\0" not in each], likes=likes)}


def only(value: str) -> Filter:
    """For a field that is the same in every row."""
    return lambda _, values: Q() if value in values else Q(pk__in=[])


def whether(condition: Callable[[], Any]) -> Filter:
    return lambda name, values: Q(condition(), _negated=not parse(serializers.BooleanField(), name, values[-1]))


def of_commit(deployment: str) -> Filter:
    return lambda _, values: Q((f"{deployment}__commit__contains", f'"sha": {json.dumps(values[-1])}'))


def tagged(column: str, query: QueryDict) -> Q:
    tags = holding(column, listed(query.getlist("tags")))
    mode = parse(serializers.ChoiceField(["any", "all"]), "tags_match_mode", query.get("tags_match_mode", "any"))
    return any_of(tags) if mode == "any" else Q(*tags)


class _Seconds(serializers.FloatField):
    def run_validation(self, data: Any = None) -> Any:
        if not abs(seconds := super().run_validation(data)) < 1e10:
            self.fail("invalid")
        return timedelta(seconds=seconds)


DURATION = F("ended_at") - F("started_at")


def ranges(**columns: str) -> dict[str, Filter]:
    """`name_gte`, `name_lt` and so on, for each date, or for `duration`."""
    return {
        f"{name}_{operator}": compared(
            f"{column}__{operator}", _Seconds if name == "duration" else serializers.DateTimeField
        )
        for name, column in columns.items()
        for operator in ("gte", "gt", "lte", "lt")
    }
