"""What this process has counted since it started. A worker sends it with each report of itself."""

from __future__ import annotations

import bisect
import threading
from collections import defaultdict

BOUNDS = (0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0, float("inf"))  # In seconds.

_lock = threading.Lock()
_tallies: dict[str, float] = defaultdict(float)


def count(name: str, label: object, amount: float = 1) -> None:
    with _lock:
        _tallies[f"{name} {label}"] += amount


def observe(name: str, seconds: float) -> None:
    count(name, BOUNDS[bisect.bisect_left(BOUNDS, seconds)])
    count(name, "sum", max(seconds, 0))


def snapshot() -> dict[str, float]:
    with _lock:
        return dict(_tallies)
