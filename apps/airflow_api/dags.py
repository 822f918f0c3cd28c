from __future__ import annotations

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery
from django.utils.duration import duration_iso_string
from django.utils.http import urlsafe_base64_encode
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import AirflowView, Json, Unsupported, nulls
from apps.airflow_api.filters import any_of, compared, holding, listed, one_of, parse, patterns
from apps.assets.models import Subscription
from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version, dag_get
from apps.dags.services import dag_set_paused
from apps.runs.deleting import dag_delete
from apps.runs.models import ACTIVE_RUN_STATES, DagRun
from dagyard.api import validated
from dagyard.errors import InvalidError
from dagyard_core.spec import AssetCondition, ParamSpec, ScheduleSpec
from dagyard_core.states import RunState
from dagyard_core.wire import HOME

BUNDLE = "dags-folder"
_PERIODIC = ("interval", "trigger", "custom", "events")


class DagChange(serializers.Serializer[Any]):
    is_paused = serializers.BooleanField()
    scheduling_state = Unsupported()


def time_delta(seconds: float | None) -> Json | None:
    if seconds is None:
        return None
    delta = timedelta(seconds=seconds)
    return {"__type": "TimeDelta", "days": delta.days, "seconds": delta.seconds, "microseconds": delta.microseconds}


def file_token(path: str) -> str:
    return urlsafe_base64_encode(path.encode())


def describe_param(param: ParamSpec) -> Json:
    return {"value": param.default, "description": param.description, "schema": param.schema}


def describe_version(view: AirflowView, version: Version) -> Json:
    """A version's number is that of its deployment."""
    deployment = version.deployment
    return {
        "id": str(UUID(int=version.pk)),
        "version_number": deployment.number,
        "dag_id": version.spec.dag_id,
        "dag_display_name": version.display_name,
        "bundle_name": BUNDLE,
        "bundle_version": (deployment.commit or {}).get("sha"),
        "bundle_url": None,
        "created_at": view.date(deployment.created_at),
    }


def _schedule_interval(schedule: ScheduleSpec) -> Json | None:
    if schedule.delta and not schedule.delta.calendar:
        return time_delta(schedule.delta.seconds)
    return {"__type": "CronExpression", "value": schedule.summary} if schedule.kind != "never" else None


def _expression(condition: AssetCondition, *, v1: bool) -> Any:
    if condition.kind != "key":
        return {condition.kind: [_expression(part, v1=v1) for part in condition.parts]}
    kind, _, name = condition.key.partition(":")
    if v1:
        return {"alias": name} if kind == "alias" else name
    return {"alias": {"name": name, "group": "asset"}} if kind == "alias" else {"asset_ref": {kind: name}}


class DagView(AirflowView):
    def describe(self, dag: Dag) -> Json:
        version = current_version(dag)
        schedule, names = version.spec.schedule, {"dag_id": dag.dag_id, "dag_display_name": dag.display_name}
        common = names | {
            "description": dag.description,
            "is_paused": dag.is_paused,
            "fileloc": f"{HOME}/{dag.file}",
            "file_token": file_token(dag.file),
            "owners": dag.owners,
            "tags": [{"name": tag} if self.v1 else {"name": tag, **names} for tag in dag.tags],
            "max_active_runs": dag.max_active_runs,
            "max_active_tasks": dag.max_active_tasks,
            "max_consecutive_failed_dag_runs": version.spec.pause_after_failures,
            "has_task_concurrency_limits": version.limits_its_tasks,
            "has_import_errors": dag.has_import_error,
            "last_parsed_time": self.date(dag.parsed_at),
            "last_expired": None,
            "timetable_description": dag.schedule_words,
            "next_dagrun_data_interval_start": self.date(dag.next_interval_start),
            "next_dagrun_data_interval_end": self.date(dag.next_interval_end),
        }
        if self.v1:
            return common | {
                **nulls("root_dag_id last_pickled pickle_id scheduler_lock default_view"),
                "is_active": dag.is_active,
                "is_subdag": False,
                "schedule_interval": _schedule_interval(schedule),
                "next_dagrun": self.date(dag.next_interval_start),
                "next_dagrun_create_after": self.date(dag.next_run_after),
            }
        return common | {
            **nulls("last_parse_duration allowed_run_types"),
            "scheduling_state": "paused" if dag.is_paused else "active",
            "is_stale": not dag.is_active,
            "is_backfillable": schedule.kind in _PERIODIC,
            "bundle_name": BUNDLE,
            "bundle_version": (version.deployment.commit or {}).get("sha"),
            "relative_fileloc": dag.file,
            "timetable_summary": dag.schedule_summary or None,
            "timetable_periodic": schedule.kind in _PERIODIC,
            "timetable_partitioned": bool(schedule.key_format) or version.spec.assets_role == "partitions",
            "next_dagrun_logical_date": self.date(dag.next_interval_start),
            "next_dagrun_run_after": self.date(dag.next_run_after),
        }


def _has_asset_schedule(name: str, values: list[str]) -> Q:
    subscribes = Q(Exists(Subscription.objects.filter(dag=OuterRef("pk"))))
    return subscribes if parse(serializers.BooleanField(), name, values[-1]) else ~subscribes


class DagList(DagView):
    parameters = ("only_active", "exclude_stale", "tags", "tags_match_mode", "fields", "update_mask")
    filters = {
        **patterns(dag_id="dag_id", dag_display_name="display_name"),
        "paused": compared("is_paused", serializers.BooleanField),
        "has_import_errors": compared("has_import_error", serializers.BooleanField),
        "has_asset_schedule": _has_asset_schedule,
        "owners": lambda _, values: any_of(holding("owners", listed(values))),
        "last_dag_run_state": one_of("last_state", RunState),
    }
    orders = {
        "dag_id": "dag_id",
        "dag_display_name": "display_name",
        "next_dagrun": "next_interval_start",
        "last_run_state": "last_state",
        "last_run_start_date": "last_start",
    }

    def dags(self) -> QuerySet[Dag]:
        dags, tagged = Dag.objects.all(), holding("tags", listed(self.query.getlist("tags")))
        if self.flag("only_active", True) and self.flag("exclude_stale", True):
            dags = dags.filter(is_active=True)
        mode = parse(
            serializers.ChoiceField(["any", "all"]), "tags_match_mode", self.query.get("tags_match_mode", "any")
        )
        last = DagRun.objects.filter(dag=OuterRef("pk")).order_by("-pk")[:1]
        return dags.filter(any_of(tagged) if mode == "any" else Q(*tagged)).alias(
            last_state=Subquery(last.values("state")), last_start=Subquery(last.values("started_at"))
        )

    def get(self, request: Request) -> Response:
        return self.page("dags", self.dags(), self.describe)

    def patch(self, request: Request) -> Response:
        change = self.masked(validated(DagChange, request))
        if not (self.query.get("dag_id_pattern") or self.query.get("dag_id_prefix_pattern")):
            raise InvalidError("Say which DAGs with dag_id_pattern. For all of them, it is ~.")
        found, total = self.rows(self.dags())
        changed = [self.describe(dag_set_paused(dag=dag, paused=change["is_paused"])) for dag in found]
        return Response({"dags": changed, "total_entries": total})


class DagDetail(DagView):
    parameters = ("update_mask", "fields")

    def get(self, request: Request, dag_id: str) -> Response:
        return Response(self.chosen(self.describe(dag_get(self.project, dag_id))))

    def patch(self, request: Request, dag_id: str) -> Response:
        dag, change = dag_get(self.project, dag_id), self.masked(validated(DagChange, request))
        return Response(self.describe(dag_set_paused(dag=dag, paused=change["is_paused"])))

    def delete(self, request: Request, dag_id: str) -> Response:
        dag = dag_get(self.project, dag_id)
        self.standing.require(DEVELOP)
        dag_delete(dag)
        return Response(status=204)


class DagDetails(DagView):
    parameters = ("fields",)

    def get(self, request: Request, dag_id: str) -> Response:
        version = current_version(dag := dag_get(self.project, dag_id))
        spec, word = version.spec, "dataset" if self.v1 else "asset"
        fields = self.describe(dag) | {
            "catchup": spec.catchup,
            "concurrency": dag.max_active_tasks,
            "doc_md": spec.doc,
            "start_date": self.date(spec.earliest),
            "end_date": self.date(spec.latest),
            "timezone": str(spec.schedule.timezone),
            "is_paused_upon_creation": spec.paused_at_first,
            "last_parsed": self.date(dag.parsed_at),
            "params": {name: describe_param(each) for name, each in spec.params.items()},
            "render_template_as_native_obj": spec.renders_natively,
            "template_search_path": None,
            "dag_run_timeout": time_delta(spec.timeout),
            f"{word}_expression": spec.assets and _expression(spec.assets, v1=self.v1),
        }
        if not self.v1:
            fields |= {
                "default_args": None,
                "dag_run_timeout": None
                if spec.timeout is None
                else duration_iso_string(timedelta(seconds=spec.timeout)),
                "active_runs_count": dag.runs.filter(state__in=ACTIVE_RUN_STATES).count(),
                "latest_dag_version": describe_version(self, version),
            }
        return Response(self.chosen(fields))


class TagList(AirflowView):
    orders = {"name": "name"}

    def get(self, request: Request) -> Response:
        tags = {tag for some in Dag.objects.values_list("tags", flat=True).distinct() for tag in some}
        response = self.page_of("tags", [{"name": tag} for tag in tags])
        return Response(response.data | {"tags": [each["name"] for each in response.data["tags"]]})


class Stats(AirflowView):
    parameters = ("limit", "offset")
    filters = {"dag_ids": one_of("dag_id")}

    def get(self, request: Request) -> Response:
        dags, offset = self.filtered(Dag.objects.order_by("dag_id")), self.number("offset", 0)
        found = list(dags.only("dag_id", "display_name")[offset : offset + self.number("limit", 2**31)])
        rows = DagRun.objects.filter(dag__in=found).values_list("dag", "state").annotate(count=Count("*"))
        counts = {(dag, state): count for dag, state, count in rows}
        described = [
            {
                "dag_id": dag.dag_id,
                "dag_display_name": dag.display_name,
                "stats": [{"state": state.value, "count": counts.get((dag.pk, state), 0)} for state in RunState],
            }
            for dag in found
        ]
        return Response({"dags": described, "total_entries": dags.count()})
