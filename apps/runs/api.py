"""What Dagyard does with runs that Airflow's API does not."""

from __future__ import annotations

from rest_framework import serializers
from rest_framework.request import Request

from apps.dags.selectors import current_version, dag_get
from apps.jobs.models import Trial
from apps.projects.access import ProjectAPIView
from apps.projects.models import Project
from apps.runs import trials
from apps.runs.models import TaskTry
from apps.runs.retention import LONGEST_DAYS, retention_set
from dagyard.api import Json
from dagyard.operations import Operation, Shape
from dagyard_core import limits


class Days(Shape):
    retention_days = serializers.IntegerField(
        min_value=1, max_value=LONGEST_DAYS, allow_null=True, help_text="Null to keep all history."
    )


class TaskOnADate(Shape):
    dag_id, task_id = serializers.CharField(), serializers.CharField()
    logical_date = serializers.DateTimeField()


class TaskRun(Shape):
    dag_id, dag_run_id = serializers.CharField(), serializers.CharField()
    is_mapped = serializers.BooleanField()
    tries = serializers.IntegerField(help_text="Those that it had before.")


class NewTaskTest(TaskOnADate):
    logical_date = serializers.DateTimeField(allow_null=True, default=None, help_text="Null for now.")
    map_index = serializers.IntegerField(min_value=-1, max_value=limits.MAP_LENGTH, default=-1)
    params = serializers.DictField(default=dict)


class TaskTest(Shape):
    id = serializers.IntegerField()
    state = serializers.CharField(help_text="scheduled, running, and then how the task ended.")
    output = serializers.CharField(allow_blank=True)


class Offset(Shape):
    offset = serializers.IntegerField(min_value=0, default=0, help_text="The characters of output to leave out.")


class Retention(ProjectAPIView):
    @Operation("Read for how long history is kept", reply=Days)
    def get(self, request: Request) -> Project:
        return self.project

    @Operation("Set for how long history is kept", body=Days, reply=Days)
    def put(self, request: Request, body: Json) -> Json:
        retention_set(project=self.project, days=body["retention_days"])
        return body


class TaskRuns(ProjectAPIView):
    @Operation("Run one task, in the run of a date or in a new one", body=TaskOnADate, reply=TaskRun, status=202)
    def post(self, request: Request, body: Json) -> Json:
        dag, task_id, date = dag_get(self.project, body["dag_id"]), body["task_id"], body["logical_date"]
        own = TaskTry.objects.filter(instance__run__in=dag.runs.filter(logical_date=date), instance__task_id=task_id)
        tries = own.count()
        run = trials.task_run(dag=dag, task_id=task_id, date=date)
        is_mapped = bool(current_version(dag).graph.tasks[task_id].expansion)
        return {"dag_id": dag.dag_id, "dag_run_id": run.run_id, "is_mapped": is_mapped, "tries": tries}


class TrialList(ProjectAPIView):
    @Operation("Test one task, and record nothing of it", body=NewTaskTest, reply=TaskTest, status=202)
    def post(self, request: Request, body: Json) -> Trial:
        dag = dag_get(self.project, body.pop("dag_id"))
        return trials.trial_start(dag=dag, date=body.pop("logical_date"), **body)


class TrialDetail(ProjectAPIView):
    @Operation("Read a test. It is stopped if nobody does for 30 seconds", query=Offset, reply=TaskTest)
    def get(self, request: Request, pk: int, query: Json) -> Trial:
        trial = trials.trial_read(pk)
        trial.output = trial.output[query["offset"] :]
        return trial

    @Operation("Stop a test, or forget one that has ended")
    def delete(self, request: Request, pk: int) -> None:
        trials.trial_read(pk).delete()
