from __future__ import annotations

import random
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError
from typing import Any

import jinja2

from airflow.exceptions import AirflowDagCycleException, AirflowException
from airflow.models.dependencies import chain, cross_downstream
from airflow.utils.types import NOTSET

__all__ = ["chain", "cross_downstream"]


def as_list(value: Any) -> list[Any]:
    """For an argument that may be one thing, several or none."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def chunks(items: Sequence[Any], chunk_size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*values: Any) -> bool:
    return sum(map(bool, values)) == 1


def at_most_one(*values: Any) -> bool:
    return sum(bool(value) and value is not NOTSET for value in values) <= 1


def is_container(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def as_flattened_list(iterable: Iterable[Iterable[Any]]) -> list[Any]:
    return [each for part in iterable for each in part]


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    """At every depth. The second has the last word."""
    nested = (key for key, each in dict2.items() if isinstance(each, dict) and isinstance(dict1.get(key), dict))
    return dict1 | dict2 | {key: merge_dicts(dict1[key], dict2[key]) for key in nested}


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Without what is None at any depth, or with the mode `truthy` without whatever is false."""

    def stays(each: Any) -> bool:
        return each is not None if mode == "strict" else bool(each)

    if isinstance(val, dict):
        return {key: pruned for key, each in val.items() if stays(pruned := prune_dict(each, mode))}
    return [pruned for each in val if stays(pruned := prune_dict(each, mode))] if isinstance(val, list) else val


def validate_key(k: str, max_length: int = 250) -> None:
    if not re.fullmatch(r"[\w.-]+", k) or len(k) > max_length:
        raise AirflowException(f"{k!r} must have 1 to {max_length} letters, digits, dashes, dots and underscores.")


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?<!^)([A-Z]+)", r"_\1", camel_str).lower()


def to_boolean(astring: str | None) -> bool:
    return (astring or "").strip().lower() in ("true", "t", "y", "yes", "1")


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(random.choices(choices, k=length))


def parse_template_string(template_string: str) -> tuple[str | None, jinja2.Template | None]:
    return (None, jinja2.Template(template_string)) if "{{" in template_string else (template_string, None)


def check_cycle(dag: Any) -> None:
    try:
        dag.topological_sort()
    except CycleError as error:
        raise AirflowDagCycleException(f"The DAG {dag.dag_id} has a cycle: {error.args[1]}") from None
