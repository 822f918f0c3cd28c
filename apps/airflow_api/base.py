"""What Airflow's endpoints share: the version, query parameters, filters and paging."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeVar

from django.db.models import F, Model, Q, QuerySet
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.projects.access import ProjectAPIView
from dagyard.errors import InvalidError
from dagyard_core.wire import check_partition_key

M = TypeVar("M", bound=Model)
Json = dict[str, Any]
Filter = Callable[[str, list[str]], Q]  # From a parameter's name and values.

PAGE_LIMIT = 100


def parse(field: serializers.Field[Any, Any, Any, Any], name: str, text: str) -> Any:
    try:
        return field.run_validation(text)
    except serializers.ValidationError as error:
        raise serializers.ValidationError({name: error.detail}) from None


class PartitionKey(serializers.CharField):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True)

    def to_internal_value(self, data: Any) -> str:
        try:
            check_partition_key(key := super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return key


def one_of(column: str, choices: Iterable[str] = ()) -> Filter:
    def matching(name: str, values: list[str]) -> Q:
        wanted = {part for value in values for part in value.split(",")}
        if (known := list(choices)) and (unknown := wanted.difference(known)):
            raise InvalidError(f"{name} cannot be {', '.join(unknown)}. It is one of: {', '.join(known)}.")
        return Q(**{f"{column}__in": wanted}) | (Q(**{column: None}) if wanted & {"none", "no_status"} else Q())

    return matching


def compared(lookup: str, field: Callable[[], serializers.Field[Any, Any, Any, Any]]) -> Filter:
    return lambda name, values: Q(**{lookup: parse(field(), name, values[-1])})


def containing(column: str) -> Filter:
    return compared(f"{column}__icontains", serializers.CharField)


def ranges(**columns: str) -> dict[str, Filter]:
    """`name_gte`, `name_lt` and so on, for each date."""
    return {
        f"{name}_{operator}": compared(f"{column}__{operator}", serializers.DateTimeField)
        for name, column in columns.items()
        for operator in ("gte", "gt", "lte", "lt")
    }


class AirflowView(ProjectAPIView):
    """A query parameter that the endpoint does not know is refused: ignoring a filter would give a wrong answer."""

    parameters: ClassVar[tuple[str, ...]] = ()
    filters: ClassVar[Mapping[str, Filter]] = {}
    orders: ClassVar[Mapping[str, str]] = {}  # The first is the default.
    v1: bool

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.v1 = kwargs.pop("api") == 1
        return super().dispatch(request, *args, **kwargs)

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        known = [*self.parameters, *self.filters, *(("limit", "offset", "order_by") if self.orders else ())]
        if unknown := [name for name in request.query_params if name not in known]:
            raise InvalidError(
                f"Not supported here: {', '.join(unknown)}. This call takes: {', '.join(known) or 'none'}."
            )

    def number(self, name: str, default: int, minimum: int = 0) -> int:
        if (text := self.request.query_params.get(name)) is None:
            return default
        return int(parse(serializers.IntegerField(min_value=minimum, max_value=2**31), name, text))

    def flag(self, name: str, default: bool) -> bool:
        text = self.request.query_params.get(name)
        return default if text is None else bool(parse(serializers.BooleanField(), name, text))

    def masked(self, body: Json) -> Json:
        """The fields of a PATCH that its update_mask lets through."""
        mask = {name for each in self.request.query_params.getlist("update_mask") for name in each.split(",")}
        if missing := mask - body.keys():
            raise InvalidError(f"update_mask names {', '.join(sorted(missing))}, which the body lacks.")
        return {name: value for name, value in body.items() if name in mask or not mask}

    def date(self, moment: datetime | None) -> str | None:
        if moment is None:
            return None
        text = moment.astimezone(UTC).isoformat()
        return text if self.v1 else text.replace("+00:00", "Z")

    def page(self, key: str, rows: QuerySet[M], describe: Callable[[M], Json]) -> Response:
        query = self.request.query_params
        for name in query.keys() & self.filters.keys():
            rows = rows.filter(self.filters[name](name, query.getlist(name)))
        order = []
        for name in query.getlist("order_by") or [next(iter(self.orders))]:
            if (column := self.orders.get(name.removeprefix("-"))) is None:
                raise InvalidError(f"Cannot order by {name}. This list can be ordered by: {', '.join(self.orders)}.")
            order.append(F(column).desc() if name.startswith("-") else F(column).asc())
        offset, limit = self.number("offset", 0), min(self.number("limit", PAGE_LIMIT if self.v1 else 50), PAGE_LIMIT)
        found = list(rows.order_by(*order, "pk")[offset : offset + (limit or PAGE_LIMIT * self.v1)])
        is_last = 0 < len(found) < limit or (not offset and not found and limit)
        total = offset + len(found) if is_last else rows.count()
        return Response({key: [describe(row) for row in found], "total_entries": total})
