"""The job that turns the events of partitioned assets into runs. Mappers are a tenant's code, so a sandbox decides."""

from __future__ import annotations

from collections import defaultdict

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.assets.models import Arrival
from apps.assets.scheduling import run_for_events
from apps.dags.models import Dag
from apps.dags.selectors import current_version, dag_lock
from apps.jobs.models import Job
from apps.projects.models import Project
from apps.runs.scheduling import dag_schedule
from apps.worker.errands import imported
from apps.worker.planning import report_failure
from apps.worker.questions import ProjectQuestions
from apps.worker.sandboxes import Sandboxes
from dagyard_core.wire import PartitionsMapped, PartitionsReady
from dagyard_sandbox.errors import ProcessError

_AT_ONCE = 500


def assign(sandboxes: Sandboxes, project: Project, dag_pk: int) -> None:
    dag, questions = Dag.objects.get(pk=dag_pk), ProjectQuestions(project)
    version, waiting = current_version(dag), Arrival.objects.filter(dag=dag, run=None)
    new = list(waiting.filter(partition=None).select_related("event").order_by("pk")[:_AT_ONCE])
    if not new or version.spec.assets_role != "partitions":
        return
    try:
        with imported(sandboxes, version, questions) as session:
            events = [(arrival.key, arrival.event.partition_key) for arrival in new]
            mapped = session.order("map_partitions", PartitionsMapped, settings.IMPORT_TIMEOUT, events=events)
            placed = [
                Arrival(project=project, dag=dag, event=arrival.event, key=arrival.key, partition=key)
                for arrival, keys in zip(new, mapped.keys, strict=False)
                for key in keys
            ]
            earlier = waiting.filter(partition__in={arrival.partition for arrival in placed}).select_related("event")
            gathered = defaultdict(list)
            for arrival in (*earlier, *placed):
                gathered[arrival.partition].append((arrival.key, arrival.event.partition_key))
            ready = session.order("check_partitions", PartitionsReady, settings.IMPORT_TIMEOUT, gathered=gathered)
    except ProcessError as error:
        report_failure(dag, Job.Kind.PARTITION, questions.masker.mask(f"its process {error}."))
        return
    with transaction.atomic():
        dag = dag_lock(dag.pk)
        if waiting.filter(pk__in=[arrival.pk for arrival in new]).delete()[0] < len(new):
            transaction.set_rollback(True)  # Another worker took over this job, and has done it.
            return
        Arrival.objects.bulk_create(placed)
        for number, key in enumerate(key for key in gathered if key in ready.dates):
            arrivals, partition = (
                waiting.filter(partition=key),
                {"partition_key": key, "partition_date": ready.dates[key or ""]},
            )
            arrivals.update(run=run_for_events(dag, version, arrivals, str(number), timezone.now(), **partition))
        complaint = f"An event was passed over: {questions.masker.mask(mapped.errors[0])}" if mapped.errors else ""
        Dag.objects.filter(pk=dag.pk).update(schedule_error=complaint.replace("\0", "")[:2000])
        dag_schedule(dag)
