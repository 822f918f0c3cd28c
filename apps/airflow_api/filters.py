"""Query parameters that narrow a list."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

from django.db.models import F, Lookup, Q, Value
from rest_framework import serializers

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


class _ILike(Lookup[Any]):
    def as_sql(self, compiler: Any, connection: Any) -> Any:
        (left, of_left), (right, of_right) = (
            self.process_lhs(compiler, connection),
            self.process_rhs(compiler, connection),
        )
        return f"{left} ILIKE {right}", [*of_left, *of_right]


def patterns(**columns: str) -> dict[str, Filter]:
    """`name_pattern` and `name_prefix_pattern`. In both, `|` parts alternatives and `~` matches anything."""

    def matching(condition: Callable[[str], Any]) -> Filter:
        def narrow(name: str, values: list[str]) -> Q:
            parts = [part.strip() for part in values[-1].split("|") if part.strip()]
            if values[-1] and not parts:
                raise InvalidError(f"{name} holds nothing to match. For everything, it is ~.")
            return Q() if "~" in parts else any_of(map(condition, parts))

        return narrow

    def of(name: str, column: str) -> dict[str, Filter]:
        return {
            f"{name}_pattern": matching(lambda part: _ILike(F(column), Value(f"%{part}%"))),
            f"{name}_prefix_pattern": matching(
                lambda part: (f"{column}__startswith", re.sub(r"[\W_]+$", "", part[:300]) or part)
            ),
        }

    return {parameter: each for name, column in columns.items() for parameter, each in of(name, column).items()}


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
