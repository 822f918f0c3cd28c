"""What stands in for Airflow's database: read-only queries in SQLAlchemy's style, over the project's own rows."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, NoReturn

from airflow.exceptions import AirflowException
from airflow.utils.timezone import convert_to_utc
from dagyard_runner import host


def _plain(value: Any) -> Any:
    return convert_to_utc(value).isoformat() if isinstance(value, datetime) else value


class _Element:
    def __clause_element__(self) -> Any:
        """Lets SQLAlchemy's `and_`, `desc` or `func.max` wrap it. `_ours` takes it out again."""
        element = importlib.import_module("sqlalchemy").column("dagyard")
        element.of_dagyard = self
        return element


class Condition(_Element, dict[str, Any]):
    def __and__(self, other: Condition) -> Condition:
        return Condition(op="and", parts=[self, other])

    def __or__(self, other: Condition) -> Condition:  # type: ignore[override]
        return Condition(op="or", parts=[self, other])

    def __invert__(self) -> Condition:
        return Condition(op="not", parts=[self])


class Order(NamedTuple):
    column: str
    descending: bool


class Column(_Element):
    """A class attribute to filter and order by. An instance's own attribute of the same name hides it."""

    def __init__(self, table: type[Table], name: str) -> None:
        self.table, self.name = table, name

    def _compare(self, op: str, value: Any) -> Condition:
        return Condition(op=op, column=self.name, value=_plain(value))

    def __eq__(self, value: Any) -> Condition:  # type: ignore[override]
        return self._compare("exact", value)

    def __ne__(self, value: Any) -> Condition:  # type: ignore[override]
        # As in SQL, a NULL is not unequal to anything.
        return ~self.is_(value) & ~self.is_(None)

    def __lt__(self, value: Any) -> Condition:
        return self._compare("lt", value)

    def __le__(self, value: Any) -> Condition:
        return self._compare("lte", value)

    def __gt__(self, value: Any) -> Condition:
        return self._compare("gt", value)

    def __ge__(self, value: Any) -> Condition:
        return self._compare("gte", value)

    def __invert__(self) -> Condition:
        return self.is_(False)

    __hash__ = object.__hash__
    is_ = __eq__

    def is_not(self, value: Any) -> Condition:
        return ~self.is_(value)

    isnot = is_not

    def in_(self, values: Iterable[Any]) -> Condition:
        return self._compare("in", [_plain(value) for value in values])

    def not_in(self, values: Iterable[Any]) -> Condition:
        return ~self.in_(values) & self.is_not(None)

    notin_ = not_in

    def between(self, low: Any, high: Any) -> Condition:
        return self._compare("gte", low) & self._compare("lte", high)

    def startswith(self, text: str) -> Condition:
        return self._compare("startswith", text)

    def contains(self, text: str) -> Condition:
        return self._compare("contains", text)

    def like(self, pattern: str) -> Condition:
        if "%" in (text := pattern.strip("%")):
            raise AirflowException("like() takes % only at the start and the end of its pattern.")
        ops = {
            (True, True): "contains",
            (True, False): "endswith",
            (False, True): "startswith",
            (False, False): "exact",
        }
        return self._compare(ops[pattern.startswith("%"), pattern.endswith("%")], text)

    def asc(self) -> Order:
        return Order(self.name, False)

    def desc(self) -> Order:
        return Order(self.name, True)


class Table:
    """A class that a session can query. It names its columns, and makes itself from one of the host's rows."""

    table_name: ClassVar[str]

    def __init_subclass__(cls, columns: str = "") -> None:
        if columns:
            cls.table_name = cls.__name__
        for name in columns.split():
            setattr(cls, name, Column(cls, name))

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Any:
        raise NotImplementedError


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise AirflowException(
        "Dagyard has no Airflow database to write to or to run SQL on. Read with session.query(…) or DagRun.find(). "
        "Write with Variable.set(), ti.xcom_push(), trigger_dag() or the REST API."
    )


class _Aggregate(NamedTuple):
    function: str
    column: Column


def _ours(element: Any) -> Any:
    if not type(element).__module__.startswith("sqlalchemy."):
        return element
    if hasattr(element, "of_dagyard"):
        return element.of_dagyard
    parts = [_ours(each) for each in element.get_children()]
    operator = getattr(getattr(element, "modifier", None) or getattr(element, "operator", None), "__name__", "")
    if operator in ("and_", "or_"):
        return Condition(
            op=operator[:-1], parts=[each.is_(True) if isinstance(each, Column) else each for each in parts]
        )
    if len(parts) == 1 and operator in ("asc_op", "desc_op"):
        return Order(parts[0].name, operator == "desc_op")
    if len(parts) == 1 and operator == "inv":
        return ~parts[0]
    if len(parts) == 1 and element.__visit_name__ == "function" and element.name in ("count", "max", "min"):
        return _Aggregate(element.name, parts[0])
    if len(parts) == 1 and element.__visit_name__ in ("grouping", "clauselist", "label"):
        return parts[0]
    return refuse()


class Query:
    def __init__(self, *entities: Any) -> None:
        entities = tuple(map(_ours, entities))
        self._aggregate = entities[0] if len(entities) == 1 and isinstance(entities[0], _Aggregate) else None
        entities = (self._aggregate.column,) if self._aggregate else entities
        self._columns = [each for each in entities if isinstance(each, Column)]
        tables = {each.table if isinstance(each, Column) else each for each in entities}
        if len(tables) != 1 or not hasattr(table := tables.pop(), "table_name"):
            raise AirflowException(
                "A query is on one of DagRun, TaskInstance, DagModel, XCom, Pool, Connection and Variable."
            )
        self._table: type[Table] = table
        self._asked: dict[str, Any] = {"table": table.table_name, "where": [], "order": [], "offset": 0, "limit": None}

    def _with(self, **changes: Any) -> Query:
        other = copy.copy(self)
        other._asked = self._asked | changes
        return other

    def filter(self, *conditions: Condition | Column) -> Query:
        added = [each.is_(True) if isinstance(each, Column) else each for each in map(_ours, conditions)]
        if not all(isinstance(each, Condition) for each in added):
            refuse()
        return self._with(where=[*self._asked["where"], *added])

    def filter_by(self, **values: Any) -> Query:
        return self.filter(*(Column(self._table, name) == value for name, value in values.items()))

    def among(self, **values: Any) -> Query:
        """Each column has the value, or one of the list of them. None leaves a column free."""
        lists = {
            name: each if isinstance(each, list | tuple | set | frozenset) else [each] for name, each in values.items()
        }
        return self.filter(*(Column(self._table, name).in_(lists[name]) for name in values if values[name] is not None))

    def order_by(self, *orders: Order | Column) -> Query:
        return self._with(
            order=[
                *self._asked["order"],
                *(each.asc() if isinstance(each, Column) else each for each in map(_ours, orders)),
            ]
        )

    def limit(self, count: int) -> Query:
        return self._with(limit=count)

    def offset(self, count: int) -> Query:
        return self._with(offset=count)

    def count(self) -> int:
        return int(host.ask("find", query=self._asked | {"count": True}))

    def _aggregated(self, function: str, column: Column) -> Any:
        rows = self._with(order=[], limit=None).filter(column.is_not(None))
        rows._aggregate = None
        if function == "count":
            return rows.count()
        return rows.order_by(column.desc() if function == "max" else column.asc()).limit(1).scalar()

    def all(self) -> list[Any]:
        if self._aggregate:
            return [(self._aggregated(*self._aggregate),)]
        found = [self._table.from_row(row) for row in host.ask("find", query=self._asked)]
        if not self._columns:
            return found
        make: Callable[..., Any] = NamedTuple("Row", [(column.name, Any) for column in self._columns])  # type: ignore[misc]
        return [make(*(getattr(each, column.name) for column in self._columns)) for each in found]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.all())

    def first(self) -> Any:
        return next(iter(self.limit(1)), None)

    def one_or_none(self) -> Any:
        if len(found := self.limit(1 if self._asked["limit"] == 1 else 2).all()) > 1:
            raise AirflowException("The query found more than one row.")
        return found[0] if found else None

    def one(self) -> Any:
        if (found := self.one_or_none()) is None:
            raise AirflowException("The query found no row.")
        return found

    def scalar(self) -> Any:
        found = self.one_or_none()
        return found[0] if found and self._columns else found

    update = delete = join = group_by = distinct = refuse


class Discarded:
    """A row that only Airflow's pages would show. It can be written, to no effect. It is its own query too."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def filter(self, *_: Any, **__: Any) -> Discarded:
        return self

    def delete(self, *_: Any, **__: Any) -> int:
        return 0

    write = delete


class Session:
    def query(self, *entities: Any) -> Any:
        return Discarded() if isinstance(entities[0], type) and issubclass(entities[0], Discarded) else Query(*entities)

    def add(self, row: object) -> None:
        if not isinstance(row, Discarded):
            refuse()

    merge = add
    delete = execute = scalar = scalars = connection = get_bind = refuse

    def __enter__(self) -> Session:
        return self

    def close(self, *_: object) -> None:
        """There is nothing to close, commit or roll back."""

    __exit__ = commit = rollback = flush = expunge_all = close
