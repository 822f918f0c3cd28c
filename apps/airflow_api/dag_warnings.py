"""What is amiss with DAGs that do load."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView
from apps.airflow_api.filters import equal
from apps.dags.models import Dag
from apps.dags.selectors import current_version
from apps.runs.pools import pools_of


def _warnings(dag: Dag, pools: Collection[str]) -> Iterator[tuple[str, str]]:
    spec = current_version(dag).spec
    if missing := sorted({task.pool for task in spec.tasks}.difference(pools)):
        yield "non-existent pool", f"Its tasks wait for pools that the project has not got: {', '.join(missing)}."
    if dag.schedule_error:
        yield "schedule error", dag.schedule_error
    for message in spec.warnings:
        yield "definition", message


class WarningList(AirflowView):
    parameters = ("warning_type",)
    filters = {"dag_id": equal("dag_id")}
    orders = {name: name for name in ("dag_id", "warning_type", "message", "timestamp")}

    def get(self, request: Request) -> Response:
        pools = pools_of(self.project)
        found = [
            {"dag_id": dag.dag_id, "warning_type": kind, "message": message, "timestamp": self.date(dag.parsed_at)}
            | ({} if self.v1 else {"dag_display_name": dag.display_name})
            for dag in self.filtered(Dag.objects.filter(is_active=True))
            for kind, message in _warnings(dag, pools)
            if self.query.get("warning_type", kind) == kind
        ]
        return self.page_of("dag_warnings", found)
