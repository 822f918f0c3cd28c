from __future__ import annotations

from django.db import transaction

from apps.dags.models import Dag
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
