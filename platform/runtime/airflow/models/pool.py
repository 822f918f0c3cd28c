from __future__ import annotations

from typing import Any

from airflow.models.query import Query, Table
from dagyard_core.spec import DEFAULT_POOL, DEFAULT_POOL_SLOTS


class Pool(Table, columns="pool slots"):
    DEFAULT_POOL_NAME = DEFAULT_POOL

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Pool:
        made = cls()
        vars(made).update(row)
        return made

    @classmethod
    def get_pool(cls, pool_name: str, session: object = None) -> Pool | None:
        implied = (
            cls.from_row({"pool": DEFAULT_POOL, "slots": DEFAULT_POOL_SLOTS}) if pool_name == DEFAULT_POOL else None
        )
        return Query(cls).filter_by(pool=pool_name).first() or implied

    @classmethod
    def get_default_pool(cls, session: object = None) -> Pool | None:
        return cls.get_pool(DEFAULT_POOL)
