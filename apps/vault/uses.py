"""Which DAGs use a Variable or a Connection: by naming it in their file, or by reading it at import or in a task."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection

from apps.dags.models import Dag
from apps.deployments import trees
from apps.deployments.mentions import references_by_file
from apps.deployments.services import active_deployment
from apps.vault.models import Use
from dagyard import db


@functools.lru_cache(maxsize=20_000)
def use_record(project_pk: int, dag_pk: int, reference: str) -> None:
    db.query(_RECORD, project=project_pk, dag=dag_pk, reference=reference)


@functools.lru_cache(maxsize=32)
def _named(archive: str, digest: str) -> dict[str, set[str]]:
    return references_by_file(trees.fetch(archive, digest))


def dags_using(references: Collection[str]) -> dict[str, list[str]]:
    found, wanted = defaultdict(set), set(references)
    for reference, dag_id in Use.objects.filter(reference__in=wanted, dag__is_active=True).values_list(
        "reference", "dag__dag_id"
    ):
        found[reference].add(dag_id)
    if wanted and (deployment := active_deployment()):
        named, read = _named(deployment.archive, deployment.digest), dict(deployment.files.values_list("path", "reads"))
        for dag_id, file in Dag.objects.filter(is_active=True).values_list("dag_id", "file"):
            for reference in wanted & {*named.get(file, ()), *read.get(file, ())}:
                found[reference].add(dag_id)
    return {reference: sorted(found[reference]) for reference in wanted}


_RECORD = """
INSERT INTO vault_use (project_id, dag_id, reference) VALUES (%(project)s, %(dag)s, %(reference)s)
ON CONFLICT DO NOTHING
"""
