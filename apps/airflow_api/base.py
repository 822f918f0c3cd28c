"""What Airflow's endpoints share: the version, query parameters, paging and the shape of errors."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeVar, cast

import msgspec
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, QueryDict
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.cursors import ordered, page_at
from apps.airflow_api.fetching import fetch
from apps.airflow_api.filters import Filter, listed, parse, texts_matching
from apps.audit.services import note_subject
from apps.projects.access import ProjectAPIView
from apps.runs.models import TaskInstance
from apps.runs.selectors import instance_get, run_get
from dagyard.api import Json
from dagyard.errors import InvalidError
from dagyard_core.wire import check_partition_key

M = TypeVar("M", bound=Model)

PAGE_LIMIT = 100
_MOST_COUNTED = 50_000  # Beside a cursor, which is for lists too long to count.


@functools.cache
def nulls(names: str) -> Mapping[str, None]:
    """Fields that a client requires, of things that Dagyard has not got or does not record."""
    return dict.fromkeys(names.split())


def named(**columns: str) -> Q:
    """`~` in a path stands for any."""
    return Q(**{column: name for column, name in columns.items() if name != "~"})


class PartitionKey(serializers.CharField):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True)

    def to_internal_value(self, data: Any) -> str:
        try:
            check_partition_key(key := super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return key


def note_field(*, required: bool = False) -> serializers.CharField:
    return serializers.CharField(required=required, allow_null=True, allow_blank=True, max_length=1000)


class Note(serializers.Serializer[Any]):
    note = note_field(required=True)


class Unsupported(serializers.JSONField):
    """Generated clients send every field, so one that asks for nothing is let through."""

    def __init__(self, *harmless: Any) -> None:
        super().__init__(required=False, allow_null=True)
        self._harmless = harmless

    def run_validation(self, data: Any = None) -> Any:
        if data not in (serializers.empty, None, *self._harmless):
            raise serializers.ValidationError("Dagyard does not support this.")
        raise serializers.SkipField


def _faults(detail: Any, place: Sequence[Any]) -> Iterator[Json]:
    if isinstance(detail, dict):
        for name, each in detail.items():
            yield from _faults(each, place if name == "non_field_errors" else [*place, name])
    elif isinstance(detail, list):
        for each in detail:
            yield from _faults(each, place)
    else:
        yield {"loc": place, "msg": str(detail), "type": detail.code}


class _QuickRenderer(JSONRenderer):
    def render(self, data: Any, *arguments: Any, **options: Any) -> bytes:
        try:
            return b"" if data is None else msgspec.json.encode(data)
        except (TypeError, UnicodeError):  # Such as for a lone surrogate, which only an escape can carry.
            return bytes(super().render(data, *arguments, **options))


class AirflowView(ProjectAPIView):
    """A query parameter that the endpoint does not know is refused: ignoring a filter would give a wrong answer."""

    renderer_classes = (_QuickRenderer,)
    parameters: ClassVar[tuple[str, ...]] = ()
    filters: ClassVar[Mapping[str, Filter]] = {}
    orders: ClassVar[Mapping[str, str]] = {}  # The first is the default.
    events: ClassVar[Mapping[str, str]] = {}  # By method, what the event log calls a change.
    v1: bool
    query: QueryDict

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.v1, self._cursors = kwargs.pop("api") == 1, Json()
        if event := self.events.get(request.method or ""):
            note_subject(request, event=event)
        return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        self.use_query(request.query_params)

    def use_query(self, query: QueryDict) -> None:
        self.query = query
        known = [*self.parameters, *self.filters, *(("limit", "offset", "order_by") if self.orders else ())]
        if unknown := [name for name in query if name not in known]:
            raise InvalidError(
                f"Not supported here: {', '.join(unknown)}. This call takes: {', '.join(known) or 'none'}."
            )

    def use_body_as_query(self, **renamed: str) -> None:
        """For a list whose filters are posted."""
        query, renamed = QueryDict(mutable=True), renamed | {"page_offset": "offset", "page_limit": "limit"}
        if not isinstance(body := self.request.data, dict) or "\\u0000" in json.dumps(body):
            raise InvalidError("The body must be a JSON object, with no NUL in it.")
        for name, value in body.items():
            if value not in (None, []):
                values = value if isinstance(value, list) else [value]
                query.setlist(renamed.get(name, name), ["none" if each is None else str(each) for each in values])
        self.use_query(query)

    def handle_exception(self, exc: Exception) -> Response:
        if self.v1 or not isinstance(exc, serializers.ValidationError):
            return super().handle_exception(exc)
        is_of_query = isinstance(exc.detail, dict) and exc.detail.keys() <= self.request.query_params.keys()
        return Response({"detail": list(_faults(exc.detail, ["query" if is_of_query else "body"]))}, 422)

    def number(self, name: str, default: int, minimum: int = 0) -> int:
        if (text := self.query.get(name)) is None:
            return default
        return int(parse(serializers.IntegerField(min_value=minimum, max_value=2**31), name, text))

    def flag(self, name: str, default: bool) -> bool:
        text = self.query.get(name)
        return default if text is None else bool(parse(serializers.BooleanField(), name, text))

    def instance_at(self, dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> TaskInstance:
        """With no `map_index`, the query gives it."""
        index = self.number("map_index", -1, minimum=-1) if map_index is None else map_index
        return instance_get(run_get(self.project, dag_id, run_id), task_id, index)

    def masked(self, body: Json, mask: Sequence[str] | None = None) -> Json:
        """The fields of a PATCH that its update_mask lets through."""
        names = set(listed(self.query.getlist("update_mask") if mask is None else mask))
        if missing := names - body.keys():
            raise InvalidError(f"update_mask names {', '.join(sorted(missing))}, which the body lacks.")
        return {name: value for name, value in body.items() if name in names or not names}

    def chosen(self, fields: Json) -> Json:
        """Those that the parameter `fields` asks for."""
        if "fields" not in self.query:
            return fields
        if unknown := set(names := listed(self.query.getlist("fields"))) - fields.keys():
            raise InvalidError(f"fields names {', '.join(sorted(unknown))}. There are: {', '.join(fields)}.")
        return {name: fields[name] for name in names}

    def date(self, moment: datetime | None) -> datetime | str | None:
        """The renderer writes UTC as Z, which is how only v2 has it."""
        if moment is None:
            return None
        return moment.astimezone(UTC).isoformat() if self.v1 else moment.astimezone(UTC)

    def span(self, started: datetime | None, ended: datetime | None) -> Json:
        duration = (ended - started).total_seconds() if started and ended else None
        return {"start_date": self.date(started), "end_date": self.date(ended), "duration": duration}

    def _order(self) -> Iterator[tuple[str, bool]]:
        """Each column, and whether it descends."""
        for name in listed(self.query.getlist("order_by")) or [next(iter(self.orders))]:
            if (column := self.orders.get(name.removeprefix("-"))) is None:
                raise InvalidError(f"Cannot order by {name}. This list can be ordered by: {', '.join(self.orders)}.")
            yield column, name.startswith("-")

    def _window(self) -> slice:
        offset, limit = self.number("offset", 0), min(self.number("limit", PAGE_LIMIT if self.v1 else 50), PAGE_LIMIT)
        return slice(offset, offset + (limit or PAGE_LIMIT * self.v1))

    def computing(self, rows: QuerySet[M], **expressions: Any) -> QuerySet[M]:
        """Names those of the expressions that a filter or the order begins with. Building one is not free."""
        asked = [*self.query, *(name.removeprefix("-") for name in listed(self.query.getlist("order_by")))]
        needed = {name: each for name, each in expressions.items() if any(word.startswith(name) for word in asked)}
        return cast("QuerySet[M]", rows.alias(**needed))

    def filtered(self, rows: QuerySet[M]) -> QuerySet[M]:
        return rows.filter(
            *(self.filters[name](name, self.query.getlist(name)) for name in self.query if name in self.filters)
        )

    def rows(self, rows: QuerySet[M]) -> tuple[list[M], int]:
        """Those of the page that was asked for, and how many there are in all."""
        rows, window = self.filtered(rows), self._window()
        order = [*self._order(), ("pk", False)]
        if (cursor := self.query.get("cursor")) is not None:
            found, cursors = page_at(rows, order, cursor, window.stop - window.start)
            self._cursors = cursors | {"total_entries_limit": _MOST_COUNTED}
            return found, rows[:_MOST_COUNTED].count()
        found = fetch(ordered(rows, order)[window])
        is_last = len(found) < window.stop - window.start and (found or not window.start)
        return found, window.start + len(found) if is_last else rows.count()

    def collection(self, key: str, described: list[Json], total: int) -> Response:
        return Response({key: described, "total_entries": total, **self._cursors})

    def page(self, key: str, rows: QuerySet[M], describe: Callable[[M], Json]) -> Response:
        found, total = self.rows(rows)
        return self.collection(key, [self.chosen(describe(row)) for row in found], total)

    def matching(self, stem: str, texts: Iterable[str]) -> set[str]:
        """The texts that `stem_pattern` and `stem_prefix_pattern` let through, for what is in no table."""
        found = set(texts)
        for name in (f"{stem}_pattern", f"{stem}_prefix_pattern"):
            if name in self.query:
                found = texts_matching(name, self.query.getlist(name), found)
        return found

    def in_order(self, described: list[Json]) -> list[Json]:
        """For a list that is no table, whose `orders` name its fields."""
        for name, descends in reversed(list(self._order())):
            described.sort(key=lambda each: (each[name] is None, each[name]), reverse=descends)
        return described

    def page_of(self, key: str, described: list[Json]) -> Response:
        return Response({key: self.in_order(described)[self._window()], "total_entries": len(described)})
