"""Reading task instances and their tries."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Greatest
from django.http import Http404, QueryDict
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.airflow_api.base import AirflowView, Json, named, nulls
from apps.airflow_api.dags import describe_version
from apps.airflow_api.fetching import fetch
from apps.airflow_api.filters import DURATION, any_of, compared, listed, one_of, patterns, ranges
from apps.dags.selectors import Version, dag_get, version_get
from apps.pages import reasons
from apps.runs.models import DagRun, TaskInstance
from apps.runs.selectors import run_get
from dagyard import db
from dagyard_core.states import TaskState

_COMPUTED = {"duration": DURATION, "updated_at": Greatest("scheduled_at", "started_at", "ended_at")}


_SAME = "task_id map_index state try_number max_tries operator pool pool_slots queue note".split()  # noqa: SIM905
# As a join, a page in order of id is planned as a walk through every DAG's instances.
_OF_A_DAG = "runs_taskinstance.run_id = ANY(ARRAY(SELECT id FROM runs_dagrun WHERE dag_id = %s))"
_RENDERED = """
SELECT ti.id, try.rendered FROM runs_taskinstance ti
JOIN runs_tasktry try ON try.instance_id = ti.id AND try.number = ti.try_number
WHERE try.instance_id = ANY(%(pks)s::bigint[]) AND try.rendered IS NOT NULL
"""


def tasks_of_group(version: Version, group: str) -> list[str]:
    if not (inside := [task.task_id for task in version.spec.tasks if group in task.groups]):
        raise Http404(f"The DAG {version.spec.dag_id} has no task group {group}.")
    return inside


class InstanceView(AirflowView):
    def describe(self, instance: TaskInstance) -> Json:
        version = version_get((run := instance.run).version_id)
        common = {name: getattr(instance, name) for name in _SAME} | {
            **self.span(instance.started_at, instance.ended_at),
            **nulls("pid executor trigger triggerer_job"),
            "dag_id": version.spec.dag_id,
            "dag_run_id": run.run_id,
            "task_display_name": version.display_name_of(instance.task_id),
            "rendered_map_index": instance.label,
            "queued_when": self.date(instance.scheduled_at),
            "priority_weight": instance.priority,
            "hostname": "",
            "unixname": "",
            "executor_config": "{}",
        }
        if self.v1:
            common["state"] = "deferred" if instance.state == TaskState.AWAITING_INPUT else instance.state
            return common | {"execution_date": self.date(run.logical_date or run.run_after)}
        return common | {
            "id": str(UUID(int=instance.pk)),
            "logical_date": self.date(run.logical_date),
            "run_after": self.date(run.run_after),
            "scheduled_when": common["queued_when"],
            "retry_at": self.date(instance.due_at) if instance.state == "up_for_retry" else None,
            "state_reason": instance.error or None,
            "operator_name": instance.operator,
            "in_loop": instance.loop is not None,
            "dag_display_name": version.display_name,
            "dag_version": describe_version(version),
        }

    def describe_tries(self, instance: TaskInstance) -> dict[int, Json]:
        now = self.describe(instance)
        tries = {
            each.number: now
            | self.span(each.started_at, each.ended_at)
            | {"try_number": each.number, "state": each.state, "state_reason": each.error or None}
            for each in instance.tries.defer("rendered")
        }
        return {instance.try_number: now} | tries

    def listing(self, instances: Sequence[TaskInstance], total: int | None = None) -> Response:
        runs = {run.pk: run for run in fetch(DagRun.objects.filter(pk__in={each.run_id for each in instances}))}
        instances = [each for each in instances if each.run_id in runs]  # A run may have just been deleted.
        for each in instances:
            each._state.fields_cache["run"] = runs[each.run_id]
        pks = [each.pk for each in instances if each.try_number]
        fields = {pk: json.loads(text) for pk, text in db.query(_RENDERED, pks=pks)} if pks else {}
        described = [
            self.describe(each) | {"rendered_fields": fields.get(each.pk) or each.rendered or {}} for each in instances
        ]
        return self.collection("task_instances", described, len(instances) if total is None else total)

    def one(self, instance: TaskInstance) -> Response:
        return Response(self.listing([instance]).data["task_instances"][0])


class _Lists(InstanceView):
    _RANGED = {
        "logical_date": "run__logical_date",
        "execution_date": "run__logical_date",
        "run_after": "run__run_after",
        "start_date": "started_at",
        "end_date": "ended_at",
        "duration": "duration",
        "updated_at": "updated_at",
    }
    filters = {
        "state": one_of("state", [*TaskState, "none", "no_status"]),
        **{name: one_of(name) for name in ("pool", "queue", "task_id", "operator")},
        **{name: compared(name, serializers.IntegerField) for name in ("map_index", "try_number")},
        "dag_ids": one_of("run__dag__dag_id"),
        "dag_run_ids": one_of("run__run_id"),
        "version_number": compared("run__version__deployment__number", serializers.IntegerField),
        **patterns(dag_id="run__dag__dag_id", run_id="run__run_id", pool_name="pool", queue_name="queue"),
        **patterns(operator_name="operator", rendered_map_index="label"),
        **ranges(**_RANGED),
    }
    orders = {
        "id": "pk",
        **{name: name for name in ("state", "map_index", "try_number", "operator")},
        **{name: f"run__{name}" for name in ("data_interval_start", "data_interval_end")},
        "rendered_map_index": "label",
        **_RANGED,
    }

    def use_query(self, query: QueryDict) -> None:
        if self.v1 and "deferred" in listed(query.getlist("state")):  # Airflow 2 has no other state for one that asks.
            (query := query.copy()).appendlist("state", TaskState.AWAITING_INPUT.value)
        super().use_query(query)

    def instances(self, dag_id: str, run_id: str) -> QuerySet[TaskInstance]:
        if dag_id == "~":
            found = TaskInstance.objects.filter(named(run__run_id=run_id))
        elif run_id == "~":
            found = TaskInstance.objects.filter(RawSQL(_OF_A_DAG, [dag_get(self.project, dag_id).pk], BooleanField()))
        else:
            found = TaskInstance.objects.filter(run=run_get(self.project, dag_id, run_id))
        return self.computing(found, **_COMPUTED)


class InstanceList(_Lists):
    _BY_NAME = ("task_display_name_pattern", "task_display_name_prefix_pattern")
    parameters = ("cursor", "task_group_id", *_BY_NAME)

    def _by_definition(self, dag_id: str, run_id: str) -> Q:
        """A task's group and display name are in the version that its run has, and in no column."""
        if not self.query.keys() & {"task_group_id", *self._BY_NAME}:
            return Q()
        runs, group = DagRun.objects.filter(named(dag__dag_id=dag_id, run_id=run_id)), self.query.get("task_group_id")
        names = {
            (pk, task.task_id): task.display_name or task.task_id
            for pk in runs.values_list("version", flat=True).distinct()
            for task in version_get(pk).spec.tasks
            if group is None or group in task.groups
        }
        wanted, chosen = self.matching("task_display_name", names.values()), defaultdict(list)
        for (pk, task_id), name in names.items():
            if name in wanted:
                chosen[pk].append(task_id)
        return any_of([Q(pk__in=[]), *(Q(run__version=pk, task_id__in=ids) for pk, ids in chosen.items())])

    def get(self, request: Request, dag_id: str, run_id: str) -> Response:
        return self.listing(*self.rows(self.instances(dag_id, run_id).filter(self._by_definition(dag_id, run_id))))


class InstanceBatch(_Lists):
    def post(self, request: Request, dag_id: str, run_id: str) -> Response:
        self.use_body_as_query(task_ids="task_id")
        return self.listing(*self.rows(self.instances(dag_id, run_id)))


class MappedList(_Lists):
    orders = {"map_index": "map_index", **_Lists.orders}

    def get(self, request: Request, dag_id: str, run_id: str, task_id: str) -> Response:
        run = run_get(self.project, dag_id, run_id)
        task = version_get(run.version_id).graph.tasks.get(task_id)
        if not (task and task.expansion):
            raise Http404(f"The run {run_id} has no mapped task {task_id}.")
        return self.listing(
            *self.rows(self.computing(run.instances.filter(task_id=task_id, map_index__gte=0), **_COMPUTED))
        )


class Tries(InstanceView):
    parameters = ("map_index",)
    orders = {"try_number": "try_number", "start_date": "start_date"}

    def get(self, request: Request, number: int | None = None, **names: Any) -> Response:
        tries = self.describe_tries(instance := self.instance_at(**names))
        if number is None:
            return self.page_of("task_instances", list(tries.values()))
        if number not in tries:
            raise Http404(f"The task {instance} has no try {number}.")
        return Response(tries[number])


class Dependencies(InstanceView):
    parameters = ("map_index",)

    def get(self, request: Request, **names: Any) -> Response:
        instance = self.instance_at(**names)
        found = filter(None, reasons.of_instances(self.project, instance.run, [instance]))
        return Response({"dependencies": [{"name": "Waiting", "reason": each.text} for each in found]})


class Links(InstanceView):
    parameters = ("map_index",)

    def get(self, request: Request, **names: Any) -> Response:
        links = self.instance_at(**names).links or {}
        return Response(links if self.v1 else {"extra_links": links, "total_entries": len(links)})
