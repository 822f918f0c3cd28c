import inspect
from collections.abc import Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def apply_defaults(function: T) -> T:
    """Airflow 1.10 needed this on each operator's `__init__`. Here every operator gets its default_args without it."""
    return function


def spell_out(function: Any, names: Iterable[str]) -> None:
    """Name in its signature what it takes as **kwargs. Cosmos and others pass on only what they see there."""
    *named, rest = (signature := inspect.signature(function)).parameters.values()
    more = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None)
        for name in dict.fromkeys(names)
        if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=[*named, *more, rest])
