from __future__ import annotations

import json
from typing import Any

from django.db.models import Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, compared, containing
from apps.dags.models import Dag
from apps.dags.selectors import dag_get
from apps.dags.services import dag_set_paused
from apps.deployments.models import DagFile, Deployment
from dagyard.api import validated
from dagyard_core.wire import HOME


class DagChange(serializers.Serializer[Any]):
    is_paused = serializers.BooleanField()


def _tagged(name: str, tags: list[str]) -> Q:
    return Q(*(Q(tags__contains=json.dumps(tag)) for each in tags for tag in each.split(",")), _connector=Q.OR)


class DagView(AirflowView):
    def describe(self, dag: Dag) -> Json:
        common = {
            "dag_id": dag.dag_id,
            "dag_display_name": dag.display_name,
            "description": dag.description,
            "is_paused": dag.is_paused,
            "fileloc": f"{HOME}/{dag.file}",
            "owners": dag.owners,
            "tags": [{"name": tag} if self.v1 else {"name": tag, "dag_id": dag.dag_id} for tag in dag.tags],
            "max_active_runs": dag.max_active_runs,
            "max_active_tasks": dag.max_active_tasks,
            "has_import_errors": dag.has_import_error,
            "last_parsed_time": self.date(dag.parsed_at),
            "timetable_description": dag.schedule_summary,
            "next_dagrun_data_interval_start": self.date(dag.next_interval_start),
            "next_dagrun_data_interval_end": self.date(dag.next_interval_end),
        }
        if self.v1:
            return common | {
                "is_active": dag.is_active,
                "is_subdag": False,
                "next_dagrun": self.date(dag.next_interval_start),
                "next_dagrun_create_after": self.date(dag.next_run_after),
            }
        return common | {
            "is_stale": not dag.is_active,
            "relative_fileloc": dag.file,
            "timetable_summary": dag.schedule_summary or None,
            "next_dagrun_logical_date": self.date(dag.next_interval_start),
            "next_dagrun_run_after": self.date(dag.next_run_after),
        }


class DagList(DagView):
    parameters = ("only_active", "exclude_stale")
    filters = {
        "dag_id_pattern": containing("dag_id"),
        "paused": compared("is_paused", serializers.BooleanField),
        "has_import_errors": compared("has_import_error", serializers.BooleanField),
        "tags": _tagged,
    }
    orders = {"dag_id": "dag_id", "dag_display_name": "display_name", "next_dagrun": "next_interval_start"}

    def get(self, request: Request) -> Response:
        only_active = self.flag("only_active" if self.v1 else "exclude_stale", True)
        return self.page(
            "dags", Dag.objects.filter(is_active=True) if only_active else Dag.objects.all(), self.describe
        )


class DagDetail(DagView):
    parameters = ("update_mask",)

    def get(self, request: Request, dag_id: str) -> Response:
        return Response(self.describe(dag_get(self.project, dag_id)))

    def patch(self, request: Request, dag_id: str) -> Response:
        dag, change = dag_get(self.project, dag_id), self.masked(validated(DagChange, request))
        return Response(self.describe(dag_set_paused(dag=dag, paused=change["is_paused"])))


class ImportErrorList(AirflowView):
    filters = {"filename_pattern": containing("path")}
    orders = {"id": "pk", "import_error_id": "pk", "filename": "path", "timestamp": "parsed_at"}

    def get(self, request: Request) -> Response:
        files = DagFile.objects.filter(deployment__status=Deployment.Status.ACTIVE).exclude(error="")
        return self.page("import_errors", files, self.describe)

    def describe(self, file: DagFile) -> Json:
        return {
            "import_error_id": file.pk,
            "timestamp": self.date(file.parsed_at),
            "filename": f"{HOME}/{file.path}" if self.v1 else file.path,
            "stack_trace": file.trace or file.error,
        }
