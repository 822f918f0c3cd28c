"""What a running server's processes use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def _texts(pids: Iterable[int], name: str) -> Iterator[str]:
    for pid in pids:
        with suppress(OSError):
            yield Path(f"/proc/{pid}/{name}").read_text()


def megabytes(pids: Iterable[int]) -> float:
    """Memory that they share counts once."""
    return sum(int(size) for text in _texts(pids, "smaps_rollup") for size in re.findall(r"\nPss: +(\d+)", text)) / 1024


def cpu_seconds(pids: Iterable[int]) -> float:
    """With that of their children that have ended."""
    ticks = (int(each) for text in _texts(pids, "stat") for each in text.rpartition(")")[2].split()[11:15])
    return sum(ticks) / os.sysconf("SC_CLK_TCK")


def descriptors(pids: Iterable[int]) -> int:
    return sum(len(list(Path(f"/proc/{pid}/fd").glob("*"))) for pid in pids)


def threads(pids: Iterable[int]) -> int:
    return sum(len(list(Path(f"/proc/{pid}/task").glob("*"))) for pid in pids)


def peak_megabytes(pids: Iterable[int]) -> float:
    return sum(int(size) for text in _texts(pids, "status") for size in re.findall(r"VmHWM:\s+(\d+)", text)) / 1024
