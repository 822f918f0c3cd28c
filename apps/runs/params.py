"""Checking a run's conf against its DAG's params, before the run exists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dagyard.errors import InvalidError
from dagyard_core.spec import ParamSpec

# A schema is a tenant's, and with these it could make the server fetch or compute without end. Each task checks the
# whole schema again, in the sandbox.
_LEFT_TO_THE_SANDBOX = {
    "$ref",
    "$dynamicRef",
    "$recursiveRef",
    "pattern",
    "patternProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
}


def _is_cheap(schema: Any) -> bool:
    if isinstance(schema, dict):
        return _LEFT_TO_THE_SANDBOX.isdisjoint(schema) and all(map(_is_cheap, schema.values()))
    return not isinstance(schema, list) or all(map(_is_cheap, schema))


def check_params(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> None:
    for name, param in params.items():
        if name not in conf and param.is_required:
            raise InvalidError(f"The param {name!r} has no default, so the conf must give it.")
        if name in conf and param.schema:
            import jsonschema

            schema = {word: rule for word, rule in param.schema.items() if _is_cheap({word: rule})}
            try:
                jsonschema.validate(conf[name], schema, format_checker=jsonschema.FormatChecker())
            except (jsonschema.ValidationError, jsonschema.SchemaError) as error:
                raise InvalidError(f"The param {name!r} is not valid: {error.message[:500]}.") from None
