"""Version 2's changes to several runs at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from django.db.models import Q, QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.permissions import DEVELOP
from apps.airflow_api.base import Json
from apps.airflow_api.bulk import OneByOne, in_path
from apps.airflow_api.changes import RunClearing, runs_clear
from apps.airflow_api.instances import InstanceView
from apps.airflow_api.runs import RunChange, RunList, describe_run, run_change
from apps.dags.selectors import dag_get
from apps.runs.deleting import runs_delete
from apps.runs.editing import Selection, instances_clear, runs_update
from apps.runs.models import DagRun
from apps.runs.selectors import run_get
from dagyard.api import validated
from dagyard.errors import InvalidError, TooLargeError

_MOST_RUNS = 500


class _NamedRun(RunChange):
    dag_run_id = serializers.CharField()
    dag_id = serializers.CharField(required=False, allow_null=True)


class _Partitions(serializers.Serializer[Any]):
    partition_key = serializers.CharField(allow_null=True, default=None)
    partition_date_start = serializers.DateTimeField(allow_null=True, default=None)
    partition_date_end = serializers.DateTimeField(allow_null=True, default=None)


class _RunsClearing(_Partitions, RunClearing):
    dag_runs = serializers.ListField(child=_NamedRun(), default=list, max_length=_MOST_RUNS)


class _PartitionsClearing(_Partitions):
    run_id = serializers.CharField(allow_null=True, default=None)
    clear_task_instances = serializers.BooleanField(default=False)
    dry_run = serializers.BooleanField(default=True)


class Runs(RunList, OneByOne[DagRun]):
    events = {"POST": "trigger_dag_run", "PATCH": "bulk_dag_runs"}
    body, name = _NamedRun, "dag_run_id"

    def identity(self, fields: Json) -> Json:
        return {"dag_id": in_path(self.kwargs["dag_id"], fields, "dag_id"), "dag_run_id": fields["dag_run_id"]}

    def find(self, fields: Json) -> DagRun:
        return run_get(self.project, fields["dag_id"], fields["dag_run_id"])

    def store(self, key: str, fields: Json) -> None:
        run_change(self.found[key], fields)

    def remove(self, key: str) -> None:
        self.standing.require(DEVELOP)
        runs_delete(self.found[key].dag_id, [self.found[key].pk])


def _of_partitions(body: Mapping[str, Any], other: str) -> Q | None:
    """None if the runs are chosen by the `other` field instead."""
    key, start, end = (body[f"partition_{name}"] for name in ("key", "date_start", "date_end"))
    if sum(map(bool, (body[other], key, start or end))) != 1:
        raise InvalidError(f"Give just one of {other}, partition_key, and partition_date_start or partition_date_end.")
    if start and end and start > end:
        raise InvalidError("partition_date_start is after partition_date_end.")
    wanted = {"partition_key": key, "partition_date__gte": start, "partition_date__lte": end}
    return None if body[other] else Q(**{lookup: value for lookup, value in wanted.items() if value})


def _few(runs: QuerySet[DagRun]) -> list[DagRun]:
    if len(found := list(runs.order_by("pk")[: _MOST_RUNS + 1])) > _MOST_RUNS:
        raise TooLargeError(f"One call may clear {_MOST_RUNS} runs. Narrow the partition dates.")
    return found


class ClearRuns(InstanceView):
    events = {"POST": "clear_dag_runs"}

    def post(self, request: Request, dag_id: str) -> Response:
        body = validated(_RunsClearing, request)
        if (partitions := _of_partitions(body, "dag_runs")) is not None:
            runs = _few(dag_get(self.project, dag_id).runs.filter(partitions))
        else:
            runs = [
                run_get(self.project, in_path(dag_id, each, "dag_id"), each["dag_run_id"]) for each in body["dag_runs"]
            ]
        by_dag = defaultdict(list)
        for run in runs:
            by_dag[run.dag_id].append(run)
        instances = [each for some in by_dag.values() for each in runs_clear(some, body)]
        if body["dry_run"]:
            return self.listing(instances)
        cleared = DagRun.objects.filter(pk__in=[run.pk for run in runs]).order_by("pk")
        return Response({"dag_runs": [describe_run(self, run) for run in cleared], "total_entries": len(cleared)})


class ClearPartitions(InstanceView):
    """Makes runs forget which partition they were of."""

    events = {"POST": "clear_dag_run_partitions"}

    def post(self, request: Request, dag_id: str) -> Response:
        dag, body = dag_get(self.project, dag_id), validated(_PartitionsClearing, request)
        chosen = _of_partitions(body, "run_id") or Q(pk=run_get(self.project, dag_id, body["run_id"]).pk)
        runs, dry_run = dag.runs.filter(pk__in=[run.pk for run in _few(dag.runs.filter(chosen))]), body["dry_run"]
        partitioned = runs.exclude(partition_key=None, partition_date=None)
        count = partitioned.count() if dry_run else runs_update(partitioned, partition_key=None, partition_date=None)
        instances = (
            instances_clear(dag=dag, runs=runs, selection=Selection(), dry_run=dry_run)
            if body["clear_task_instances"]
            else []
        )
        return Response({"dag_runs_cleared": count, "task_instances_cleared": len(instances), "dry_run": dry_run})
