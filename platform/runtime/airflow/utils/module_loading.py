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
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):  # It is there, but something that it needs is not.
                raise
        except AttributeError:
            continue
    raise ImportError(f"{name} cannot be imported here.")


def qualname(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def iter_namespace(ns: Any) -> Any:
    import pkgutil

    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def is_valid_dotpath(path: str) -> bool:
    return isinstance(path, str) and all(part.isidentifier() for part in path.split("."))
