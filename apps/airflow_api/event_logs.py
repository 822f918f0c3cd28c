"""A project's part of the audit log."""

from __future__ import annotations

from django.db.models import F, Func, Q, QuerySet, TextField, Value
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, nulls
from apps.airflow_api.filters import compared, equal, one_of, patterns
from apps.audit.models import Entry
from apps.audit.services import BY_TOKEN

_SUBJECT = ("dag_id", "task_id", "run_id", "event")


class _EventLogs(AirflowView):
    def entries(self) -> QuerySet[Entry]:
        """Any from before the project was made are of a deleted one that had its name."""
        own = Entry.objects.filter(organization=self.organization, project=self.project.slug)
        owner = Func(F("actor"), Value(BY_TOKEN), 1, function="split_part", output_field=TextField())
        return own.filter(created_at__gte=self.project.created_at).alias(owner=owner)

    def describe(self, entry: Entry) -> Json:
        return {
            **{name: getattr(entry, name) for name in (*_SUBJECT, "map_index")},
            **nulls(f"try_number {'execution_date' if self.v1 else 'logical_date'}"),
            **({} if self.v1 else {"owner_display_name": entry.actor}),
            "event_log_id": entry.pk,
            "when": self.date(entry.created_at),
            "owner": entry.actor.partition(BY_TOKEN)[0],
            "extra": f"{entry.action} {entry.detail}".strip(),
        }


def _excluded(name: str, values: list[str]) -> Q:
    return ~one_of("event")(name, values)


class EventLogList(_EventLogs):
    parameters = ("cursor",)
    filters = {
        **{name: equal(name) for name in (*_SUBJECT, "owner")},
        **patterns(**{name: name for name in (*_SUBJECT, "owner")}, owner_display_name="actor"),
        "map_index": compared("map_index", serializers.IntegerField),
        "included_events": one_of("event"),
        "excluded_events": _excluded,
        "before": compared("created_at__lt", serializers.DateTimeField),
        "after": compared("created_at__gt", serializers.DateTimeField),
    }
    orders = {
        **dict.fromkeys(("id", "event_log_id"), "pk"),
        **dict.fromkeys(("when", "dttm"), "created_at"),
        **{name: name for name in (*_SUBJECT, "owner")},
        "owner_display_name": "actor",
        "extra": "action",
    }

    def get(self, request: Request) -> Response:
        return self.page("event_logs", self.entries(), self.describe)


class EventLogDetail(_EventLogs):
    def get(self, request: Request, pk: int) -> Response:
        if not (entry := self.entries().filter(pk=pk).first()):
            raise Http404(f"There is no event log {pk}.")
        return Response(self.describe(entry))
