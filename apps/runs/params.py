"""Checking a run's conf against its DAG's params, before the run exists."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from django import forms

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
            raise InvalidError(f"The param {name!r} has no default, so it must be given.")
        if name in conf and param.schema:
            import jsonschema

            schema = {word: rule for word, rule in param.schema.items() if _is_cheap({word: rule})}
            try:
                jsonschema.validate(conf[name], schema, format_checker=jsonschema.FormatChecker())
            except (jsonschema.ValidationError, jsonschema.SchemaError) as error:
                raise InvalidError(f"The param {name!r} is not valid: {error.message[:500]}.") from None


class _Lines(forms.CharField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def param_field(name: str, param: ParamSpec, initial: object = None) -> forms.Field:
    """A form's field that gives a value of the param's type."""
    declared = param.schema.get("type")
    kinds = [kind for kind in (declared if isinstance(declared, list) else [declared]) if kind and kind != "null"]
    by_default = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "string"}
    kind = str(kinds[0]) if len(kinds) == 1 else by_default.get(type(param.default))
    label, choices = str(param.schema.get("title") or name), param.schema.get("enum")
    common: dict[str, Any] = {"label": label, "initial": param.default, "help_text": param.description or ""}
    if isinstance(choices, list):
        by_text = {str(choice): choice for choice in choices}
        return forms.TypedChoiceField(choices=[(text, text) for text in by_text], coerce=by_text.get, **common)
    if kind == "string" and (param.schema.get("format") == "multiline" or "\n" in f"{param.default}{initial}"):
        return _Lines(required=False, strip=False, widget=forms.Textarea({"rows": 6}), **common)
    if kind == "string":
        return forms.CharField(required=False, strip=False, **common)
    fields = {"boolean": forms.BooleanField, "integer": forms.IntegerField, "number": forms.FloatField}
    field: forms.Field = fields.get(kind or "", forms.JSONField)(required=False, **common)
    return field
