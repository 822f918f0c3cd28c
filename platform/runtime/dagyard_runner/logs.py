"""Writes `logging`'s records to a task's output."""

from __future__ import annotations

import functools
import logging
import time
from collections.abc import Mapping
from typing import Any, TextIO


@functools.lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _line(moment: float, level: str, message: str) -> str:
    return f"[{_second(int(moment))},{int(moment % 1 * 1000):03}] {level} - {message}"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info or record.exc_text or record.stack_info:
            return super().format(record)
        return _line(record.created, record.levelname, record.getMessage())


def handler() -> logging.StreamHandler[TextIO]:
    made = logging.StreamHandler()
    made.setFormatter(_Formatter("[%(asctime)s] %(levelname)s - %(message)s"))
    _skip_unseen_records(made)
    return made


def _skip_unseen_records(ours: logging.StreamHandler[TextIO]) -> None:
    """Making a record and passing it on is most of a line's cost. None is made if no code but ours would see it."""
    standard: Any = logging.Logger._log
    formatter, alone, factory = ours.formatter, [ours], logging.getLogRecordFactory
    hooks = factory(), logging.Logger.makeRecord, logging.Logger.handle, logging.Logger.callHandlers

    def is_unseen(logger: logging.Logger) -> bool:
        kind = type(logger)
        if logger.filters or (factory(), kind.makeRecord, kind.handle, kind.callHandlers) != hooks:
            return False
        while not logger.handlers and logger.propagate and logger.parent:
            logger = logger.parent
        is_last = not (logger.propagate and logger.parent)
        return is_last and logger.handlers == alone and ours.formatter is formatter and not (ours.filters or ours.level)

    def log(self: logging.Logger, level: int, msg: object, args: Any, *more: Any, **options: Any) -> None:
        if not (more or options or (len(args) == 1 and isinstance(args[0], Mapping))) and is_unseen(self):
            try:
                line = _line(time.time(), logging.getLevelName(level), str(msg) % args if args else str(msg))
                ours.stream.write(line + ours.terminator)
                ours.stream.flush()
                return
            except Exception:  # The standard way reports it.
                pass
        if len(more) < 4:  # So that a record names the caller, and not this function.
            options["stacklevel"] = options.get("stacklevel", 1) + 1
        standard(self, level, msg, args, *more, **options)

    logging.Logger._log = log  # type: ignore[method-assign]
