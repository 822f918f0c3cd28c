from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LiteralValue:
    value: Any

    def resolve(self, context: object) -> Any:
        return self.value


def literal(value: Any) -> LiteralValue:
    """Keeps a value in a templated field from being rendered."""
    return LiteralValue(value)
