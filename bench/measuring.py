"""Each benchmark gets a fresh server, and yields named figures."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from support import Server

Figures = Iterator[tuple[str, float]]
BENCHMARKS: dict[str, Callable[[Server], Figures]] = {}


def benchmark(function: Callable[[Server], Figures]) -> Callable[[Server], Figures]:
    BENCHMARKS[function.__name__] = function
    return function


def milliseconds(action: Callable[..., object], *arguments: object, repeat: int = 1) -> float:
    times = []
    for _ in range(repeat):
        began = time.monotonic()
        action(*arguments)
        times.append((time.monotonic() - began) * 1000)
    return statistics.median(times)


def main(**settings: object) -> None:
    for chosen in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder, Server(Path(folder), **settings) as running:
            for what, figure in BENCHMARKS[chosen](running):
                print(f"{chosen:10}{what:66}{figure:10.1f}", flush=True)
            assert "Traceback" not in running.output, running.output
