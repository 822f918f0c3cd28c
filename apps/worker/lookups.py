"""Read-only queries on a project's own rows, for code that expects Airflow's database.

A query names only the columns in TABLES, so it cannot follow a relation to anything else.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import Case, F, Q, QuerySet, When

from apps.dags.models import Dag
from apps.runs.models import DagRun, Pool, TaskInstance, XCom, describe_run
from apps.runs.xcoms import text_of
from apps.vault.models import Connection, Secret, Variable
from dagyard.errors import InvalidError
from dagyard_core import limits
from dagyard_core.states import RunType

Count = Annotated[int, msgspec.Meta(ge=0, le=limits.INTEGER)]
Reveal = Callable[[Secret], Any]


class Condition(msgspec.Struct):
    op: Literal["exact", "lt", "lte", "gt", "gte", "in", "contains", "startswith", "endswith", "and", "or", "not"]
    column: str = ""
    value: Any = None
    parts: list[Condition] = []


class Query(msgspec.Struct):
    table: Literal["DagRun", "TaskInstance", "DagModel", "XCom", "Pool", "Connection", "Variable"]
    where: list[Condition]
    order: list[tuple[str, bool]]  # A column, and whether it descends.
    offset: Count = 0
    limit: Count | None = None
    count: bool = False


class Table(NamedTuple):
    rows: Callable[[], QuerySet[Any]]
    columns: dict[str, str]
    describe: Callable[[Any, Reveal], dict[str, Any]]


def _same(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


def _of_run(prefix: str) -> dict[str, str]:
    columns = {"dag_id": "dag__dag_id", "execution_date": "logical_date", **_same("run_id logical_date")}
    return {name: prefix + column for name, column in columns.items()}


def _runs() -> QuerySet[DagRun]:
    by_hand = Case(When(run_type=RunType.MANUAL.value, then=True), default=False)
    return DagRun.objects.select_related("dag").alias(external_trigger=by_hand)


def _instance(instance: TaskInstance, _: Reveal) -> dict[str, Any]:
    names = (
        "id task_id map_index state try_number max_tries reschedules started_at first_started_at ended_at operator pool"
    )
    run = describe_run(instance.run, instance.run.dag.dag_id)
    return {name: getattr(instance, name) for name in names.split()} | {"run": run}


def _xcom(xcom: XCom, _: Reveal) -> dict[str, Any]:
    instance, run = xcom.instance, xcom.instance.run
    place = {
        "dag_id": run.dag.dag_id,
        "run_id": run.run_id,
        "task_id": instance.task_id,
        "map_index": instance.map_index,
    }
    return place | {
        "key": xcom.key,
        "value": text_of(xcom),
        "timestamp": xcom.created_at,
        "logical_date": run.logical_date,
    }


def _dag(dag: Dag, _: Reveal) -> dict[str, Any]:
    names = ("dag_id", "is_paused", "is_active", "description", "file", "owners", "max_active_runs")
    return {name: getattr(dag, name) for name in names} | {"next_dagrun": dag.next_interval_start}


def _secret(secret: Secret, reveal: Reveal) -> dict[str, Any]:
    return {"key": secret.key, "description": secret.description, "value": reveal(secret)}


_TIMES = {"start_date": "started_at", "end_date": "ended_at"}
TABLES = {
    "DagRun": Table(
        _runs,
        _of_run("")
        | _TIMES
        | _same("id state run_type external_trigger run_after data_interval_start data_interval_end"),
        lambda run, _: describe_run(run, run.dag.dag_id),
    ),
    "TaskInstance": Table(
        lambda: TaskInstance.objects.select_related("run__dag"),
        _of_run("run__") | _TIMES | _same("task_id map_index state try_number operator pool"),
        _instance,
    ),
    "XCom": Table(
        lambda: XCom.objects.select_related("instance__run__dag"),
        _of_run("instance__run__")
        | {"key": "key", "timestamp": "created_at", "task_id": "instance__task_id", "map_index": "instance__map_index"},
        _xcom,
    ),
    "DagModel": Table(
        Dag.objects.all, _same("dag_id is_paused is_active") | {"next_dagrun": "next_interval_start"}, _dag
    ),
    "Pool": Table(
        Pool.objects.all,
        {"pool": "name", "slots": "slots"},
        lambda pool, _: {"pool": pool.name, "slots": pool.slots, "description": pool.description},
    ),
    "Connection": Table(Connection.objects.all, {"conn_id": "key"}, _secret),
    "Variable": Table(Variable.objects.all, _same("key"), _secret),
}


def find(query: Query, reveal: Reveal) -> list[dict[str, Any]] | int:
    table = TABLES[query.table]

    def column(name: str) -> str:
        if name not in table.columns:
            raise InvalidError(f"{query.table} can be queried by {', '.join(table.columns)}, but not by {name[:50]}.")
        return table.columns[name]

    def where(condition: Condition) -> Q:
        if condition.op in ("and", "or", "not"):
            joined = Q(*map(where, condition.parts), _connector=Q.OR if condition.op == "or" else Q.AND)
            return ~joined if condition.op == "not" else joined
        found = Q(**{f"{column(condition.column)}__{condition.op}": condition.value})
        return (
            found | Q(**{column(condition.column): None}) if condition.op == "in" and None in condition.value else found
        )

    try:
        order = [F(column(name)).desc() if down else F(column(name)).asc() for name, down in query.order]
        rows = table.rows().filter(*map(where, query.where)).order_by(*order, "pk")[query.offset :][: query.limit]
        if query.count:
            return rows.count()
        found = list(rows[: limits.ROWS_OF_A_QUERY + 1])
    except (ValidationError, ValueError, TypeError) as error:
        raise InvalidError(f"The query cannot be run: {error}") from None
    if len(found) > limits.ROWS_OF_A_QUERY:
        raise InvalidError(f"The query finds over {limits.ROWS_OF_A_QUERY:,} rows. Filter it, or give it a limit.")
    return [table.describe(row, reveal) for row in found]
