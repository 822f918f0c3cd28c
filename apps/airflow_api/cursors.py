"""Pages that begin at a row instead of at a count, so that new rows neither repeat nor hide any."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.core import signing
from django.db.models import F, Model, Q, QuerySet

from dagyard.errors import InvalidError

M = TypeVar("M", bound=Model)
Order = Sequence[tuple[str, bool]]  # Each column, and whether it descends.


def ordered(rows: QuerySet[M], order: Order) -> QuerySet[M]:
    return rows.order_by(*(F(column).desc() if descends else F(column).asc() for column, descends in order))


def _plain(value: Any) -> Any:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f} seconds"
    return value.isoformat() if isinstance(value, datetime) else value


def _beyond(order: Order, values: Sequence[Any]) -> Q:
    """PostgreSQL sorts a null above every value."""
    beyond = Q(pk__in=[])
    for (column, descends), value in reversed(list(zip(order, values, strict=True))):
        is_null = Q((f"{column}__isnull", True))
        if value is None:
            beyond = (is_null & beyond) | ~is_null if descends else is_null & beyond
        else:
            further = Q((f"{column}__lt", value)) if descends else Q((f"{column}__gt", value)) | is_null
            beyond = further | (Q((column, value)) & beyond)
    return beyond


def page_at(rows: QuerySet[M], order: Order, cursor: str, size: int) -> tuple[list[M], dict[str, str | None]]:
    """The rows, and the cursors of the pages on either side. An empty cursor gives the first page."""
    signer = signing.Signer(salt=f"cursor {rows.model.__name__} {order}")
    try:
        backwards, values = signer.unsign_object(cursor) if cursor else (False, None)
    except signing.BadSignature:
        raise InvalidError("That cursor did not come from this list in this order.") from None
    rows = rows.annotate(**{f"place{number}": F(column) for number, (column, _) in enumerate(order)})
    order = [(f"place{number}", descends != backwards) for number, (_, descends) in enumerate(order)]
    found = list(ordered(rows.filter(_beyond(order, values)) if values else rows, order)[: size + 1])
    goes_on, found = len(found) > size, found[:size][:: -1 if backwards else 1]

    def past(row: M, *, back: bool) -> str:
        return signer.sign_object([back, [_plain(getattr(row, column)) for column, _ in order]])

    has_previous, has_next = (goes_on, True) if backwards else (bool(cursor), goes_on)
    return found, {
        "previous_cursor": past(found[0], back=True) if found and has_previous else None,
        "next_cursor": past(found[-1], back=False) if found and has_next else None,
    }
