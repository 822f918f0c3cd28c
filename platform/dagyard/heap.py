"""Keeping glibc from holding on to memory that threads have freed."""

from __future__ import annotations

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def use_one_arena() -> None:
    """It would make eight a core, each of which keeps its peak. Python's threads take turns, so one is as fast."""
    _libc.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    _libc.malloc_trim(0)
