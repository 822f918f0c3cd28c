"""Names from the standard library, which Airflow once passed on for older Pythons."""

from functools import cache, cached_property
from hashlib import md5
from typing import Literal, ParamSpec, Protocol, TypedDict, TypeGuard, runtime_checkable

from typing_extensions import Self

__all__ = [
    "Literal", "ParamSpec", "Protocol", "Self", "TypeGuard", "TypedDict", "cache", "cached_property", "md5",
    "runtime_checkable",
]  # fmt: skip
