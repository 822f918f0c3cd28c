"""What deployed files hold: versions, tasks, source and import errors."""

from __future__ import annotations

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.http import Http404, HttpResponse
from django.utils.http import urlsafe_base64_decode
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, named, nulls
from apps.airflow_api.dags import BUNDLE, describe_version, file_token, time_delta
from apps.airflow_api.filters import compared, equal, of_commit, only, patterns
from apps.airflow_api.logs import ErrorsAreJson
from apps.dags.models import Dag, DagVersion
from apps.dags.selectors import Version, current_version, dag_get, version_get
from apps.deployments.models import DagFile, Deployment
from apps.jobs.models import Job
from apps.jobs.services import job_request
from dagyard_core.limits import MB
from dagyard_core.sandbox_paths import HOME
from dagyard_core.spec import TaskSpec

_SOURCE_BYTES = 20 * MB


class VersionedView(AirflowView):
    def version(self, dag_id: str, number: int | None = None) -> Version:
        dag, number = dag_get(self.project, dag_id), self.number("version_number", -1) if number is None else number
        if number < 0:
            return current_version(dag)
        if not (pk := dag.versions.filter(deployment__number=number).values_list("pk", flat=True).last()):
            raise Http404(f"The DAG {dag_id} has no version {number}.")
        return version_get(pk)


class VersionList(AirflowView):
    filters = {
        "version_number": compared("deployment__number", serializers.IntegerField),
        "bundle_name": only(BUNDLE),
        "bundle_version": of_commit("deployment"),
    }
    orders = {"id": "pk", "version_number": "deployment__number"}

    def get(self, request: Request, dag_id: str) -> Response:
        if dag_id != "~":
            dag_get(self.project, dag_id)
        versions = DagVersion.objects.filter(named(dag__dag_id=dag_id)).only("pk")
        return self.page("dag_versions", versions, lambda row: describe_version(version_get(row.pk)))


class VersionDetail(VersionedView):
    def get(self, request: Request, dag_id: str, number: int) -> Response:
        return Response(describe_version(self.version(dag_id, number)))


class _Tasks(VersionedView):
    def describe(self, task: TaskSpec) -> Json:
        same = "task_id depends_on_past wait_for_downstream retries queue pool pool_slots priority_weight weight_rule"
        common = {name: getattr(task, name) for name in same.split()} | {
            "task_display_name": task.display_name or task.task_id,
            "class_ref": {"class_name": task.operator},
            "operator_name": task.operator,
            "start_date": self.date(task.start_date),
            "end_date": self.date(task.end_date),
            "trigger_rule": task.trigger_rule.value,
            "execution_timeout": time_delta(task.timeout),
            "retry_delay": time_delta(task.retry_delay),
            "downstream_task_ids": task.downstream,
            "doc_md": task.doc,
            "is_mapped": task.expansion is not None,
        }
        if self.v1:
            return common | {"retry_exponential_backoff": task.retry_backoff > 1}
        return common | {
            **nulls("owner ui_color ui_fgcolor template_fields params"),
            "retry_exponential_backoff": task.retry_backoff * (task.retry_backoff > 1),
            "extra_links": [],
        }


class TaskList(_Tasks):
    orders = {name: name for name in ("task_id", "task_display_name", "start_date", "priority_weight", "pool", "queue")}

    def get(self, request: Request, dag_id: str) -> Response:
        tasks = [self.describe(task) for task in self.version(dag_id).spec.tasks]
        if self.query.keys() & {"limit", "offset"}:
            return self.page_of("tasks", tasks)
        return Response({"tasks": self.in_order(tasks), "total_entries": len(tasks)})


class TaskDetail(_Tasks):
    parameters = ("version_number",)

    def get(self, request: Request, dag_id: str, task_id: str) -> Response:
        if not (task := self.version(dag_id).graph.tasks.get(task_id)):
            raise Http404(f"The DAG {dag_id} has no task {task_id}.")
        return Response(self.describe(task))


def _path_of(token: str) -> str:
    try:
        return urlsafe_base64_decode(token).decode().replace("\0", "")
    except ValueError:
        raise Http404("That is not a file_token.") from None


class Reparse(AirflowView):
    events = {"PUT": "reparse_dag_file"}

    @transaction.atomic
    def put(self, request: Request, token: str) -> Response:
        self.project.lock()
        files = DagFile.objects.filter(deployment__status=Deployment.Status.ACTIVE, path=_path_of(token))
        if not files.update(reparse_at=Now()):
            raise Http404("No deployed file has that file_token.")
        job_request(project_id=self.project.pk, kind=Job.Kind.REPARSE, subject=self.project.pk)
        return Response(None if self.v1 else {}, 201)


class Source(VersionedView):
    parameters = ("version_number",)
    content_negotiation_class = ErrorsAreJson

    def of_file(self, token: str) -> Version:
        if not (dag := Dag.objects.filter(file=_path_of(token)).first()):
            raise Http404("No DAG has that file_token.")
        return current_version(dag)

    def get(self, request: Request, name: str) -> HttpResponse:
        version = self.of_file(name) if self.v1 else self.version(name)
        text, offered = version.source(_SOURCE_BYTES), ["application/json", "text/plain"]
        if request.get_preferred_type(offered[::-1] if self.v1 else offered) == "text/plain":
            return HttpResponse(text, content_type="text/plain; charset=utf-8")
        names = {"dag_id": name, "dag_display_name": version.display_name, "version_number": version.deployment.number}
        return Response({"content": text} | ({} if self.v1 else names))


class _ImportErrors(AirflowView):
    def files(self) -> QuerySet[DagFile]:
        return DagFile.objects.filter(deployment__status=Deployment.Status.ACTIVE).exclude(error="")

    def describe(self, file: DagFile) -> Json:
        common = {
            "import_error_id": file.pk,
            "timestamp": self.date(file.parsed_at),
            "filename": f"{HOME}/{file.path}" if self.v1 else file.path,
            "stack_trace": file.trace or file.error,
        }
        more = {"bundle_name": BUNDLE, "file_token": file_token(file.path), "source_reference": None}
        return common if self.v1 else common | more


class ImportErrorList(_ImportErrors):
    filters = {**patterns(filename="path"), "filename": equal("path"), "bundle_name": only(BUNDLE)}
    orders = {"id": "pk", "import_error_id": "pk", "filename": "path", "timestamp": "parsed_at"}

    def get(self, request: Request) -> Response:
        return self.page("import_errors", self.files(), self.describe)


class ImportErrorDetail(_ImportErrors):
    def get(self, request: Request, pk: int) -> Response:
        if not (file := self.files().filter(pk=pk).first()):
            raise Http404(f"There is no import error {pk}.")
        return Response(self.describe(file))
