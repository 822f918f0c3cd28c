from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.models.query import Column, Query, Table
from airflow.serialization.tagged import decode
from airflow.utils.timezone import from_iso

XCOM_RETURN_KEY = "return_value"
MAX_XCOM_SIZE = 49344  # Providers keep what they push below this.


class XCom(Table, columns="dag_id run_id task_id map_index key timestamp logical_date execution_date"):
    XCOM_RETURN_KEY = XCOM_RETURN_KEY
    value: Any

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> XCom:
        made, date = cls(), from_iso(row["logical_date"])
        vars(made).update(row, logical_date=date, execution_date=date, timestamp=from_iso(row["timestamp"]))
        made.value = decode(row["value"])
        return made

    @classmethod
    def get_many(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: Any = None,
        dag_ids: Any = None,
        map_indexes: Any = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
    ) -> Query:
        date, query = Column(cls, "logical_date"), Query(cls)
        query = query.among(key=key, task_id=task_ids, dag_id=dag_ids, map_index=map_indexes)
        if include_prior_dates:
            query = query.filter(date <= (execution_date or DagRun.find(dag_ids, run_id)[0].logical_date))
        else:
            query = query.among(logical_date=execution_date, run_id=run_id)
        query = query.order_by(date.desc(), Column(cls, "timestamp").desc())
        return query.limit(limit) if limit else query

    @classmethod
    def get_one(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        map_index: int | None = None,
        **options: Any,
    ) -> Any:
        found = cls.get_many(execution_date, key, task_id, dag_id, map_index, **options).first()
        return found.value if found else None

    @classmethod
    def get_value(cls, *, ti_key: Any, key: str | None = None, session: object = None) -> Any:
        return cls.get_one(None, key, ti_key.task_id, ti_key.dag_id, ti_key.map_index, run_id=ti_key.run_id)

    @staticmethod
    def serialize_value(value: Any, **_: Any) -> Any:
        return value

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        return result.value


BaseXCom = XCom
