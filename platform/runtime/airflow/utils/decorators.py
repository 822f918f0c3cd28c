from typing import TypeVar

T = TypeVar("T")


def apply_defaults(function: T) -> T:
    """Airflow 1.10 needed this on each operator's `__init__`. Here every operator gets its default_args without it."""
    return function
