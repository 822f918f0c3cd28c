from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from airflow.models.dependencies import chain, cross_downstream

__all__ = ["as_list", "chain", "chunks", "cross_downstream", "exactly_one"]


def as_list(value: Any) -> list[Any]:
    """For an argument that may be one thing, several or none."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def chunks(items: Sequence[Any], chunk_size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*values: Any) -> bool:
    return sum(map(bool, values)) == 1
