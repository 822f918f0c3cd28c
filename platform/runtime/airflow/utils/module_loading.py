from __future__ import annotations

import functools
import importlib
import sys
from typing import Any


def import_string(name: str) -> Any:
    parts = name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        module = ".".join(parts[:length])
        try:
            return functools.reduce(getattr, parts[length:], sys.modules.get(module) or importlib.import_module(module))
        except (ImportError, AttributeError):
            continue
    raise ImportError(f"{name} cannot be imported here.")
