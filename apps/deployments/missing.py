"""What a deployment's code asks for and its project lacks."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from django.db import transaction

from apps.deployments import trees
from apps.deployments.mentions import Mention, mentions
from apps.deployments.models import Deployment
from apps.environments import variables
from apps.environments.services import variable_set
from apps.projects.models import Project
from apps.vault.models import Connection, EnvironmentVariable, Variable
from apps.vault.services import secret_save
from dagyard.errors import InvalidError
from dagyard_core import connections

_MOST = 200
_LABELS = {"variable": "Variable", "connection": "Connection", "environment": "Environment variable"}
_IN_EVERY_TASK = re.compile(r"AIRFLOW_(CTX)?_.*|PATH|USER|LANG|TZ")
_UNSET = re.compile(r"""File "(?:<frozen os>|.*/os\.py)".*\n(?: .*\n)*KeyError: '(\w{1,250})'\n\Z""")


class Need(NamedTuple):
    kind: str
    name: str
    file: str
    stops_import: bool

    @property
    def label(self) -> str:
        return _LABELS[self.kind]


@functools.lru_cache(maxsize=32)
def _mentions(archive: str, digest: str) -> dict[Mention, str]:
    return dict(list(mentions(trees.fetch(archive, digest)).items())[: 10 * _MOST])


def needs_of(deployment: Deployment) -> list[Need]:
    """Those that keep a file from loading come first."""
    named, stopping = _mentions(deployment.archive, deployment.digest), {}
    for file in deployment.broken_files():
        unset = [
            Mention(*read.partition(":")[::2]) for read, revision in file.reads.items() if ":" in read and not revision
        ]
        unset = [each for each in unset if each.name in file.error] or unset
        for mention in (*unset, *(Mention("environment", name) for name in _UNSET.findall(file.trace))):
            stopping[mention] = file.path
    present = {
        Mention(kind, key)
        for kind, model in (("variable", Variable), ("connection", Connection), ("environment", EnvironmentVariable))
        for key in model.objects.values_list("key", flat=True)
    } | {Mention("connection", name) for name in connections.IMPLIED}

    def is_missing(each: Mention) -> bool:
        if each.kind == "environment":
            return each not in present and variables.is_valid(each.name, "") and not _IN_EVERY_TASK.fullmatch(each.name)
        stand_in = f"AIRFLOW_{'VAR' if each.kind == 'variable' else 'CONN'}_{each.name.upper()}"
        return each not in present and ("environment", stand_in) not in present

    found = [Need(*each, file, each in stopping) for each, file in (named | stopping).items() if is_missing(each)]
    return sorted(found, key=lambda need: (not need.stops_import, need.kind, need.name))[:_MOST]


@transaction.atomic
def needs_fill(*, project: Project, values: Mapping[str, str]) -> None:
    """By `kind:name`. A Connection is given as a URI."""
    for reference, text in values.items():
        kind, _, name = reference.partition(":")
        if kind == "environment":
            variable_set(project=project, name=name, text=text)
        elif kind == "variable":
            secret_save(Variable, project=project, key=name, value=text, replace=False)
        elif kind == "connection":
            try:
                secret_save(Connection, project=project, key=name, value=connections.from_uri(text), replace=False)
            except ValueError as error:
                raise InvalidError(f"The Connection {name}: {error}") from None
