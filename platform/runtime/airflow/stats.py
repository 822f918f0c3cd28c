"""Code may count and time things. Dagyard sends the figures nowhere."""

from __future__ import annotations

from typing import Any


class _Timer:
    def _same(self, *_: Any, **__: Any) -> _Timer:
        return self

    __enter__ = start = stop = _same

    def __exit__(self, *_: object) -> None:
        pass


class Stats:
    incr = decr = gauge = timing = staticmethod(lambda *_, **__: None)
    timer = staticmethod(lambda *_, **__: _Timer())
