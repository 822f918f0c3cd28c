from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
from django.db import transaction

from apps.accounts.models import User
from apps.deployments.models import Build, Deployment
from apps.deployments.services import redeploy
from apps.environments import variables
from apps.environments.models import Setup
from apps.environments.recipe import Choices
from apps.projects import keys
from apps.projects.models import Project
from apps.vault.models import EnvironmentVariable
from apps.vault.services import secret_save
from dagyard.errors import InvalidError, TooLargeError
from dagyard_core import airflow_settings
from dagyard_core.masking import MASK
from dagyard_core.wire import ContainerSetup


def choices_of(project: Project) -> Choices:
    setup = Setup.objects.first()
    return setup.reveal(project.wrapped_key) if setup else Choices()


def shown_index(choices: Choices) -> str:
    return choices.index_url.replace(f"{choices.secrets[0]}@", f"{MASK}@") if choices.secrets else choices.index_url


@transaction.atomic
def choices_change(*, project: Project, author: User, **changes: Any) -> Deployment | None:
    """If anything changes, the last upload is built again."""
    project.lock()
    old = choices_of(project)
    if changes.get("index_url") == shown_index(old):
        del changes["index_url"]
    if f"{MASK}@" in changes.get("index_url", ""):
        raise InvalidError("The index has changed, so type its password again.")
    (new := replace(old, **changes)).check()
    if new == old:
        return None
    sealed = keys.unwrap(project.wrapped_key).encrypt(msgspec.json.encode(new)).decode()
    Setup.objects.update_or_create(project=project, defaults={"sealed": sealed})
    return redeploy(project=project, author=author)


class Variable(NamedTuple):
    name: str
    text: str
    is_secret: bool

    @property
    def shown(self) -> str:
        return MASK if self.is_secret else self.text

    @property
    def is_ignored_setting(self) -> bool:
        return bool(airflow_settings.ignored(airflow_settings.from_environment({self.name: self.text})))

    def secrets(self) -> list[str]:
        # Of a URL or a Connection, the password alone is hidden too.
        return [self.text, *variables.secrets_in(self.name, self.text)] if self.is_secret else []


def variables_of(project: Project) -> list[Variable]:
    rows = EnvironmentVariable.objects.order_by("key")
    return [Variable(row.key, **row.reveal(project.wrapped_key)) for row in rows]


@transaction.atomic
def variable_set(*, project: Project, name: str, text: str, is_secret: bool = False) -> Variable:
    """One that looks secret, or has been, is so whether or not it is marked."""
    project.lock()
    others = {each.name: each for each in variables_of(project)}
    if old := others.pop(name, None):
        text, is_secret = old.text if text == old.shown else text, is_secret or old.is_secret
    variables.check(name, text)
    if sum(len(each.name + each.text) for each in others.values()) + len(text) > variables.TOTAL_BYTES:
        raise TooLargeError(f"A project's environment variables may come to {variables.TOTAL_BYTES:,} characters.")
    value = {"text": text, "is_secret": is_secret or any(variables.secrets_in(name, text))}
    secret_save(EnvironmentVariable, project=project, key=name, value=value)
    return Variable(name, text, bool(value["is_secret"]))


class Suggestion(NamedTuple):
    key: str
    kind: str
    shown: str
    source: str


def container_setup() -> ContainerSetup:
    build = Build.objects.exclude(deployment__status=Deployment.Status.BUILDING).order_by("deployment").last()
    return msgspec.convert((build and build.container_setup) or {}, ContainerSetup)


def suggestions(project: Project) -> Iterator[Suggestion]:
    """What the newest deployment's container files ask for, and the project does not have."""
    setup, choices = container_setup(), choices_of(project)
    if setup.dialect and setup.dialect[0] != project.dialect:
        yield Suggestion("dialect", "Airflow version", str(setup.dialect[0]), setup.dialect[1])
    if setup.python and setup.python[0] != choices.python:
        yield Suggestion("python", "Python", *setup.python)
    for kind, asked, present in (
        ("package", setup.packages, choices.packages),
        ("program", setup.programs, choices.programs),
    ):
        yield from (
            Suggestion(f"{kind}:{name}", kind.title(), name, asked[name]) for name in asked if name not in present
        )
    present_names = set(EnvironmentVariable.objects.values_list("key", flat=True))
    for name, (text, source) in setup.environment.items():
        if name not in present_names and variables.is_valid(name, text):
            shown = MASK if any(variables.secrets_in(name, text)) else text
            yield Suggestion(f"variable:{name}", "Variable", f"{name}={shown}", source)


@transaction.atomic
def suggestions_accept(*, project: Project, author: User, accepted: Collection[str]) -> Deployment | None:
    locked, setup, choices = project.lock(), container_setup(), choices_of(project)
    if unknown := set(accepted) - {each.key for each in suggestions(locked)}:
        raise InvalidError(f"{min(unknown)} is not among the suggestions any more.")
    for name, (text, _) in setup.environment.items():
        if f"variable:{name}" in accepted:
            variable_set(project=project, name=name, text=text)
    if new_dialect := setup.dialect and "dialect" in accepted and setup.dialect[0]:
        Project.objects.filter(pk=project.pk).update(dialect=new_dialect, dialect_reason="")
    deployment = choices_change(
        project=project,
        author=author,
        python=setup.python[0] if setup.python and "python" in accepted else choices.python,
        packages=(*choices.packages, *(name for name in setup.packages if f"package:{name}" in accepted)),
        programs=(*choices.programs, *(name for name in setup.programs if f"program:{name}" in accepted)),
    )
    return deployment or (redeploy(project=project, author=author) if new_dialect else None)
