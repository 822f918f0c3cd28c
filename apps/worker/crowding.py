from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def at_least(limit: int, owners: Iterable[T]) -> list[T]:
    """Those that have so many things under way that they may start no more."""
    return [owner for owner, count in Counter(owners).items() if count >= limit]
