from __future__ import annotations

import functools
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
from apps.airflow_api.base import AirflowView, Json, nulls
from apps.airflow_api.bulk import OneByOne
from apps.airflow_api.filters import (
    any_of,
    compared,
    holding,
    listed,
    of_commit,
    one_of,
    only,
    patterns,
    ranges,
    tagged,
    whether,
)
from apps.airflow_api.models import Favorite
from apps.assets.models import Asset, Subscription
from apps.dags.models import Dag
from apps.dags.selectors import Version, current_version, dag_get, version_get
from apps.dags.services import dag_set_paused
from apps.runs.deleting import dag_delete
from apps.runs.models import ACTIVE_RUN_STATES, DagRun
from dagyard.api import validated
from dagyard.errors import ConflictError, InvalidError
from dagyard_core.sandbox_paths import HOME
from dagyard_core.spec import AssetCondition, ParamSpec, ScheduleSpec
from dagyard_core.states import RunState

BUNDLE = "dags-folder"
_PERIODIC = ("interval", "trigger", "custom", "events")


class DagChange(serializers.Serializer[Any]):
    is_paused = serializers.BooleanField(required=False, allow_null=True)
    scheduling_state = serializers.ChoiceField(["active", "paused"], required=False, allow_null=True)


class _NamedDag(DagChange):
    dag_id = serializers.CharField()


def _pauses(change: Json) -> bool:
    state = change.get("scheduling_state")
    if len(wishes := {change.get("is_paused"), state and state == "paused"} - {None}) != 1:
        raise InvalidError("Give is_paused or scheduling_state. If both are given, they must agree.")
    return bool(wishes.pop())


def time_delta(seconds: float | None) -> Json | None:
    if seconds is None:
        return None
    delta = timedelta(seconds=seconds)
    return {"__type": "TimeDelta", "days": delta.days, "seconds": delta.seconds, "microseconds": delta.microseconds}


@functools.lru_cache(maxsize=1024)
def file_token(path: str) -> str:
    return urlsafe_base64_encode(path.encode())


def describe_param(param: ParamSpec) -> Json:
    return {"value": param.default, "description": param.description, "schema": param.schema}


def describe_version(version: Version) -> Json:
    """A version's number is that of its deployment."""
    return _described_version(version.pk)


@functools.lru_cache(maxsize=1024)
def _described_version(pk: int) -> Json:
    deployment = (version := version_get(pk)).deployment
    return {
        "id": str(UUID(int=version.pk)),
        "version_number": deployment.number,
        "dag_id": version.spec.dag_id,
        "dag_display_name": version.display_name,
        "bundle_name": BUNDLE,
        "bundle_version": (deployment.commit or {}).get("sha"),
        "bundle_url": None,
        "created_at": deployment.created_at,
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


def _awaits(name: str, values: list[str]) -> Q:
    assets = Asset.objects.filter(Q(name__icontains=values[-1]) | Q(uri__icontains=values[-1]))
    keys = [key for asset in assets for key in asset.keys]
    return Q(pk__in=Subscription.objects.filter(key__in=keys).values("dag"))


def _is_scheduled() -> Q:
    specs = {pk: version_get(version).spec for pk, version in Dag.objects.values_list("pk", "version")}
    return Q(pk__in=[pk for pk, spec in specs.items() if spec.schedule.kind != "never" or spec.assets])


def _of_last_run(column: str) -> Subquery:
    return Subquery(DagRun.objects.filter(dag=OuterRef("pk")).order_by("-pk").values(column)[:1])


class DagList(DagView):
    # A DAG passes these if one of its runs passes them all.
    _OF_RUNS = {
        "dag_run_state": one_of("state", RunState),
        **ranges(dag_run_start_date="started_at", dag_run_end_date="ended_at"),
    }
    events = {"PATCH": "patch_dags"}
    parameters = (
        *("only_active", "exclude_stale", "tags", "tags_match_mode", "is_favorite", "fields", "update_mask"),
        *_OF_RUNS,
    )
    filters = {
        **patterns(dag_id="dag_id", dag_display_name="display_name"),
        "paused": compared("is_paused", serializers.BooleanField),
        "has_import_errors": compared("has_import_error", serializers.BooleanField),
        "has_asset_schedule": whether(lambda: Exists(Subscription.objects.filter(dag=OuterRef("pk")))),
        "is_scheduled": whether(_is_scheduled),
        "asset_dependency": _awaits,
        "bundle_name": only(BUNDLE),
        "bundle_version": of_commit("version__deployment"),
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
        dags = Dag.objects.filter(tagged("tags", self.query))
        if self.flag("only_active", True) and self.flag("exclude_stale", True):
            dags = dags.filter(is_active=True)
        if "is_favorite" in self.query:
            favorite = Q(pk__in=Favorite.objects.filter(user=self.standing.user).values("dag"))
            dags = dags.filter(favorite if self.flag("is_favorite", True) else ~favorite)
        if of_runs := [
            each(name, self.query.getlist(name)) for name, each in self._OF_RUNS.items() if name in self.query
        ]:
            dags = dags.filter(Exists(DagRun.objects.filter(*of_runs, dag=OuterRef("pk"))))
        if "order_by" in self.query or "last_dag_run_state" in self.query:  # Building them costs more than the query.
            dags = dags.alias(last_state=_of_last_run("state"), last_start=_of_last_run("started_at"))
        return dags

    def get(self, request: Request) -> Response:
        return self.page("dags", self.dags(), self.describe)

    def patch(self, request: Request) -> Response:
        paused = _pauses(self.masked(validated(DagChange, request)))
        if not (self.query.get("dag_id_pattern") or self.query.get("dag_id_prefix_pattern")):
            raise InvalidError("Say which DAGs with dag_id_pattern. For all of them, it is ~.")
        found, total = self.rows(self.dags())
        changed = [self.describe(dag_set_paused(dag=dag, paused=paused)) for dag in found]
        return Response({"dags": changed, "total_entries": total})


class DagDetail(DagView):
    events = {"PATCH": "patch_dag", "DELETE": "delete_dag"}
    parameters = ("update_mask", "fields")

    def get(self, request: Request, dag_id: str) -> Response:
        return Response(self.chosen(self.describe(dag_get(self.project, dag_id))))

    def patch(self, request: Request, dag_id: str) -> Response:
        dag, change = dag_get(self.project, dag_id), self.masked(validated(DagChange, request))
        return Response(self.describe(dag_set_paused(dag=dag, paused=_pauses(change))))

    def delete(self, request: Request, dag_id: str) -> Response:
        dag = dag_get(self.project, dag_id)
        self.standing.require(DEVELOP)
        dag_delete(dag)
        return Response(status=204)


class DagBulk(OneByOne[Dag], DagDetail):  # type: ignore[misc]
    """Its other methods serve a DAG that is named `bulk`."""

    events = {**DagDetail.events, "PATCH": "bulk_dags"}
    body, name, actions = _NamedDag, "dag_id", ("update",)

    def find(self, fields: Json) -> Dag:
        return dag_get(self.project, fields["dag_id"])

    def store(self, key: str, fields: Json) -> None:
        dag_set_paused(dag=self.found[key], paused=_pauses(fields))


class Favoring(AirflowView):
    def post(self, request: Request, dag_id: str, action: str) -> Response:
        which: Json = {"project": self.project, "user": self.standing.user, "dag": dag_get(self.project, dag_id)}
        if action == "favorite":
            Favorite.objects.get_or_create(**which)
        elif not Favorite.objects.filter(**which).delete()[0]:
            raise ConflictError(f"The DAG {dag_id} is not one of your favorites.")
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
                "is_favorite": Favorite.objects.filter(dag=dag, user=self.standing.user).exists(),
                "dag_run_timeout": None
                if spec.timeout is None
                else duration_iso_string(timedelta(seconds=spec.timeout)),
                "active_runs_count": dag.runs.filter(state__in=ACTIVE_RUN_STATES).count(),
                "latest_dag_version": describe_version(version),
            }
        return Response(self.chosen(fields))


class TagList(AirflowView):
    parameters = ("tag_name_pattern", "tag_name_prefix_pattern")
    orders = {"name": "name"}

    def get(self, request: Request) -> Response:
        tags = {tag for some in Dag.objects.values_list("tags", flat=True).distinct() for tag in some}
        response = self.page_of("tags", [{"name": tag} for tag in self.matching("tag_name", tags)])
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
