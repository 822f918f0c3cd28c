"""Plugins' listeners. They are called where the matching callbacks are."""

from __future__ import annotations

from typing import Any, TypeVar

from airflow.plugins_manager import contributions

T = TypeVar("T")


def hookimpl(function: T) -> T:
    """A listener's functions are found by their names."""
    return function


def hooks(name: str) -> list[Any]:
    return [getattr(listener, name) for listener in contributions("listeners") if hasattr(listener, name)]
