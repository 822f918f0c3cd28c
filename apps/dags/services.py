from __future__ import annotations

from django.db import transaction
from django.utils import timezone

from apps.dags.models import Dag
from apps.dags.outlook import coming
from apps.dags.selectors import dag_lock
from apps.jobs.services import wake
from apps.runs.scheduling import dag_schedule


@transaction.atomic
def dag_set_paused(*, dag: Dag, paused: bool) -> Dag:
    """Pausing lets running tasks finish, and starts no others."""
    dag = dag_lock(dag.pk)
    if dag.is_paused != paused:
        dag.is_paused, dag.is_planned = paused, False
        dag.save(update_fields=["is_paused", "is_planned"])
        dag_schedule(dag)
        wake("dispatch")
    return dag


def dag_resume_from_now(*, dag: Dag) -> None:
    """Unpause it, and pass over all the dates that it owes but the latest."""
    latest = next(iter(coming(dag, 1, skipping=True)), None)
    with transaction.atomic():
        if (dag := dag_lock(dag.pk)).is_paused:
            dag.is_paused, dag.is_planned, dag.upcoming = False, True, latest
            if not latest or latest.run_after > timezone.now():
                dag.last_interval_start = dag.last_interval_end = timezone.now()
            dag.save()
            dag_schedule(dag)
            wake("dispatch")
