"""A DAG's parameters."""

from __future__ import annotations

import copy
import json
from collections.abc import Container, Iterator, Mapping, MutableMapping
from typing import Any

from airflow.exceptions import ParamValidationError
from airflow.utils.types import NOTSET
from dagyard_core.spec import ParamSpec
from dagyard_runner.text import printable


class Param:
    """A default, and a JSON Schema that any value must meet."""

    def __init__(self, default: Any = NOTSET, description: str | None = None, **schema: Any) -> None:
        self.value, self.description = default, description
        self.schema = schema.get("schema", schema)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        value = self.value if value is NOTSET else value
        complaint = "it has no default, and no value was given" if value is NOTSET else None
        if self.schema and not complaint:
            import jsonschema

            try:
                jsonschema.validate(value, self.schema, format_checker=jsonschema.FormatChecker())
            except jsonschema.ValidationError as error:
                complaint = error.message
        if complaint and not suppress_exception:
            raise ParamValidationError(complaint)
        return None if complaint else value

    def describe(self, *, is_required: bool = False) -> ParamSpec:
        text = json.dumps([None if self.value is NOTSET else self.value, self.schema], default=str, skipkeys=True)
        default, schema = json.loads(text, parse_constant=str)
        return ParamSpec(default, is_required, self.description and printable(str(self.description)), schema)


class ParamsDict(MutableMapping[str, Any]):
    """Reads as plain values. A plain value put over a Param keeps that Param's schema."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None) -> None:
        self._params: dict[str, Param] = {}
        if dict_obj:
            self.update(dict_obj)

    def update(self, other: Any = (), /, **more: Any) -> None:
        super().update(other._params if isinstance(other, ParamsDict) else other, **more)

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(value, Param):
            param = copy.copy(self._params[key]) if key in self._params else Param()
            param.value, value = value, param
        self._params[key] = value

    def __getitem__(self, key: str) -> Any:
        value = self._params[key].value
        return None if value is NOTSET else value

    def __delitem__(self, key: str) -> None:
        del self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __repr__(self) -> str:
        return repr(self.dump())

    def get_param(self, key: str) -> Param:
        return self._params[key]

    def dump(self) -> dict[str, Any]:
        return dict(self)

    def validate(self, but: Container[str] = ()) -> dict[str, Any]:
        values = {}
        for key, param in self._params.items():
            try:
                values[key] = param.resolve(suppress_exception=key in but)
            except ParamValidationError as error:
                raise ParamValidationError(f"The param {key!r} is not valid: {error}.") from None
        return values


class DagParam:
    """Stands for a param in a task's arguments until the run is known."""

    def __init__(self, name: str) -> None:
        self.name = name

    def resolve(self, context: Mapping[str, Any]) -> Any:
        return context["params"][self.name]
