"""Asset events that wait for the rest of a DAG's condition. Airflow has one for each DAG and asset."""

from __future__ import annotations

from typing import Any

from django.db.models import Min, QuerySet
from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.assets import AssetView
from apps.airflow_api.filters import compared
from apps.assets.models import Arrival
from apps.assets.services import arrivals_drop
from apps.dags.selectors import dag_get

_NONE = "No such event is queued."


class QueuedEvents(AssetView):
    """Of a DAG, of an asset, or the one of both."""

    filters = {"before": compared("event__created_at__lt", serializers.DateTimeField)}

    def waiting(self, dag_id: str | None = None, **asset: Any) -> QuerySet[Arrival]:
        found = self.filtered(Arrival.objects.filter(run=None))
        found = found.filter(dag=dag_get(self.project, dag_id)) if dag_id else found
        return found.filter(event__asset=self.find(**asset)) if asset else found

    def get(self, request: Request, **names: Any) -> Response:
        columns = "dag__dag_id", "dag__display_name", "event__asset", "event__asset__uri"
        rows = self.waiting(**names).values_list(*columns).annotate(since=Min("event__created_at")).order_by(*columns)
        found = [
            {"dag_id": dag_id, "created_at": self.date(since)}
            | ({"uri": uri} if self.v1 else {"asset_id": pk, "dag_display_name": display_name})
            for dag_id, display_name, pk, uri, since in rows
        ]
        if not found and (self.v1 or len(names) == 2):
            raise Http404(_NONE)
        if len(names) == 2:
            return Response(found[0])
        # Airflow 2 answers with the first key, and its schema promises the second.
        return Response(
            {"queued_events": found, **({"datasets": found} if self.v1 else {}), "total_entries": len(found)}
        )

    def delete(self, request: Request, **names: Any) -> Response:
        if not arrivals_drop(self.waiting(**names)):
            raise Http404(_NONE)
        return Response(status=204)
