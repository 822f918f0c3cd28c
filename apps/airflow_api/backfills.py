"""Backfills, which only v2 has."""

from __future__ import annotations

from typing import Any

from django.http import Http404
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, Unsupported
from apps.airflow_api.filters import equal
from apps.dags.models import Dag
from apps.dags.selectors import dag_get
from apps.runs import backfills
from apps.runs.models import Backfill, BackfillDate
from dagyard.api import validated
from dagyard_core import limits


class NewBackfill(serializers.Serializer[Any]):
    dag_id = serializers.CharField()
    from_date = serializers.DateTimeField()
    to_date = serializers.DateTimeField()
    run_backwards = serializers.BooleanField(default=False)
    dag_run_conf = serializers.DictField(allow_null=True, default=None)
    reprocess_behavior = serializers.ChoiceField(Backfill.Reprocess.values, default="none")
    max_active_runs = serializers.IntegerField(min_value=1, max_value=limits.INTEGER, default=10)
    run_on_latest_version = serializers.BooleanField(allow_null=True, default=None)
    drain_dag = Unsupported(False)


class _Backfills(AirflowView):
    def find(self, pk: int) -> Backfill:
        if not (backfill := Backfill.objects.filter(pk=pk).first()):
            raise Http404(f"There is no backfill {pk}.")
        return backfill

    def wish(self, request: Request) -> tuple[Dag, backfills.Wish]:
        body = validated(NewBackfill, request)
        return dag_get(self.project, body["dag_id"]), backfills.Wish(
            from_date=body["from_date"],
            to_date=body["to_date"],
            max_active_runs=body["max_active_runs"],
            reprocess=body["reprocess_behavior"],
            backwards=body["run_backwards"],
            conf=body["dag_run_conf"],
            newest_version=body["run_on_latest_version"] is not False,
        )

    def describe(self, backfill: Backfill) -> Json:
        dates = ("from_date", "to_date", "created_at", "updated_at", "completed_at")
        return {
            "id": backfill.pk,
            "dag_id": backfill.dag.dag_id,
            "dag_display_name": backfill.dag.display_name,
            "dag_run_conf": backfill.conf,
            "is_paused": backfill.is_paused,
            "reprocess_behavior": backfill.reprocess,
            "max_active_runs": backfill.max_active_runs,
            **{name: self.date(getattr(backfill, name)) for name in dates},
        }


class BackfillList(_Backfills):
    events = {"POST": "create_backfill"}
    filters = {"dag_id": equal("dag__dag_id")}
    orders = {"id": "pk"}

    def get(self, request: Request) -> Response:
        return self.page("backfills", Backfill.objects.select_related("dag"), self.describe)

    def post(self, request: Request) -> Response:
        dag, wish = self.wish(request)
        return Response(self.describe(backfills.backfill_create(dag=dag, wish=wish)))


class DryRun(_Backfills):
    def post(self, request: Request) -> Response:
        dag, wish = self.wish(request)
        rows = [
            {
                "logical_date": self.date(run.logical_date),
                "partition_key": run.partition_key,
                "partition_date": self.date(run.partition_date),
            }
            for run in backfills.backfill_preview(dag=dag, wish=wish)
        ]
        return Response({"backfills": rows, "total_entries": len(rows)})


class BackfillDetail(_Backfills):
    def get(self, request: Request, pk: int) -> Response:
        backfill = self.find(pk)
        return Response(self.describe(backfill) | {"progress": backfills.backfill_progress(backfill)})


class Steer(_Backfills):
    def put(self, request: Request, pk: int, action: str) -> Response:
        return Response(self.describe(backfills.backfill_steer(backfill=self.find(pk), action=action)))


class DateList(_Backfills):
    orders = {"sort_ordinal": "pk", "id": "pk"}

    def get(self, request: Request, pk: int) -> Response:
        backfill = self.find(pk)
        first = backfill.dates.earliest("pk").pk

        def describe(date: BackfillDate) -> Json:
            return {
                "id": date.pk,
                "backfill_id": backfill.pk,
                "dag_id": backfill.dag.dag_id,
                "dag_run_id": date.run and date.run.run_id,
                "dag_run_state": date.run and date.run.state,
                "logical_date": self.date(date.start),
                "partition_key": date.run and date.run.partition_key,
                "sort_ordinal": date.pk - first + 1,
                "exception_reason": date.reason,
            }

        return self.page("backfill_dag_runs", backfill.dates.select_related("run"), describe)
