from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from airflow.utils.module_loading import import_string


def add_deprecated_classes(module_imports: dict[str, dict[str, str]], package: str, **_: Any) -> None:
    """How a provider keeps old names: for each of its old modules, where each name is now."""
    for module, targets in module_imports.items():

        def find(name: str, targets: dict[str, str] = targets) -> Any:
            if name.startswith("__") or not (name in targets or "*" in targets):
                raise AttributeError(name)
            return import_string(targets.get(name) or f"{targets['*']}.{name}")

        full = package if module == package else f"{package}.{module}"
        vars(sys.modules.setdefault(full, ModuleType(full)))["__getattr__"] = find
