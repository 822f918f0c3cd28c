from __future__ import annotations

from typing import Any


class PriorityWeightStrategy:
    """Asked once for each task, when its file is parsed, with an instance that has had no try."""

    def get_weight(self, ti: Any) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no get_weight() method.")
