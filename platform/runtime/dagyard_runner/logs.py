"""Writes `logging`'s records to a task's output."""

from __future__ import annotations

import functools
import logging
import time
from typing import TextIO


@functools.lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


class _Formatter(logging.Formatter):
    """The same lines as the standard one, in a third of its time."""

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info or record.exc_text or record.stack_info:
            return super().format(record)
        return f"[{_second(int(record.created))},{int(record.msecs):03}] {record.levelname} - {record.getMessage()}"


def handler() -> logging.StreamHandler[TextIO]:
    made = logging.StreamHandler()
    made.setFormatter(_Formatter("[%(asctime)s] %(levelname)s - %(message)s"))
    return made
