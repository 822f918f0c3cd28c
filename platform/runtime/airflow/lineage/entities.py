"""Labels for a task's inlets and outlets. Unlike assets, they start nothing."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class File:
    url: str
    type_hint: str | None = None


@dataclass(kw_only=True)
class User:
    email: str
    first_name: str | None = None
    last_name: str | None = None


@dataclass(kw_only=True)
class Tag:
    tag_name: str


@dataclass(kw_only=True)
class Column:
    name: str
    data_type: str
    description: str | None = None
    tags: list[Tag] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    cluster: str
    database: str
    name: str
    description: str | None = None
    type_hint: str | None = None
    tags: list[Tag] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    owners: list[User] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
