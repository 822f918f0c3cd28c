"""Giving a deployment its packages, and starting a sandbox that has them."""

from __future__ import annotations

import time
from base64 import b64decode
from dataclasses import replace

import msgspec
from django.conf import settings
from django.db import connection
from django_scopes import scope

from apps.deployments import trees
from apps.deployments.models import Build, Deployment
from apps.environments import services, variables, workshop
from apps.environments.models import Environment
from apps.environments.recipe import Choices, Survey, survey
from apps.projects import keys
from apps.projects.models import Project
from apps.projects.walls import walls_of
from apps.vault import secret_files
from apps.worker.turns import starts
from dagyard import db
from dagyard.embedded import toolchain
from dagyard_core.masking import Masker, secrets_in_file
from dagyard_sandbox.errors import SandboxError
from dagyard_sandbox.sandbox import Sandbox, Workspace

_LOG_CHARACTERS = 500_000
_FLUSH_SECONDS = 0.4


class _LiveLog:
    """Keeps the end of a long one, where the reason for a failure is."""

    def __init__(self, deployment: Deployment, secrets: list[str]) -> None:
        self.masker, self._deployment = Masker(), deployment
        self.masker.add(secrets)
        self._text = self._saved = ""
        self._saved_at = 0.0

    def say(self, text: str) -> None:
        self._text = (self._text + self.masker.feed(text.replace("\0", "")))[-_LOG_CHARACTERS:]
        if time.monotonic() - self._saved_at > _FLUSH_SECONDS:
            self._save()

    def finish(self) -> None:
        self._text += self.masker.finish()
        self._save()

    def _save(self) -> None:
        if self._text != self._saved:
            Build.objects.filter(deployment=self._deployment).update(log=self._text)
            self._saved, self._saved_at = self._text, time.monotonic()
        connection.close()


def workspace(deployment: Deployment) -> Workspace:
    disk = settings.DATA.disks / str(deployment.project_id)
    return Workspace(trees.fetch(deployment.archive, deployment.digest), disk, str(deployment.number))


def _workshop(deployment: Deployment, choices: Choices) -> workshop.Workshop:
    home, (egress, ration) = settings.DATA.environments / str(deployment.project_id), walls_of(deployment.project)
    return workshop.Workshop(
        home, workspace(deployment).source, choices, None if settings.NO_NETWORK else egress, ration=ration
    )


def prepare(deployment: Deployment) -> Survey:
    """Raises InvalidError, with the reason, if the deployment cannot have what it asks for."""
    project, choices = deployment.project, services.choices_of(deployment.project)
    log = _LiveLog(deployment, choices.secrets)
    shop = replace(_workshop(deployment, choices), say=log.say)
    found = survey(shop.tree, deployment.digest, deployment.dags_folder, deployment.dialect, choices)
    fields = {"ignored_settings": [name.replace("\0", "") for name in found.ignored_settings]}
    Build.objects.update_or_create(project=project, deployment=deployment, defaults=fields)
    environment = None
    try:
        log.say(found.describe())
        shop.with_pythons(toolchain.locate(), found.virtualenv_pythons or ())
        if not found.recipe.is_empty:
            if environment := Environment.objects.filter(recipe=found.recipe.digest).first():
                log.say("The packages are as they were, so nothing is built.\n")
                shop.install(environment.locked)
            else:
                last = Environment.objects.order_by("pk").last()
                shop.install(locked := shop.resolve(found.recipe, last.locked if last else None))
                sealed = keys.unwrap(project.wrapped_key).encrypt(msgspec.json.encode(locked)).decode()
                environment = Environment.objects.create(project=project, recipe=found.recipe.digest, sealed=sealed)
    except workshop.BuildError as error:
        raise workshop.BuildError(log.masker.mask(str(error))) from None
    finally:
        log.finish()
    deployment.environment, deployment.config_file = environment, found.config_file
    deployment.virtualenv_pythons = found.virtualenv_pythons
    deployment.save(update_fields=["environment", "config_file", "virtualenv_pythons"])
    return found


def start_sandbox(deployment: Deployment) -> Sandbox:
    project = deployment.project
    try:
        with scope(project=project):
            revision = Project.objects.get(pk=project.pk).environment_revision  # First: what follows is no older.
            choices, own, locked = services.choices_of(project), services.variables_of(project), deployment.locked
            shop, files = _workshop(deployment, choices), secret_files.contents(project)
    except OSError as error:
        raise SandboxError(str(error)) from error
    except db.PASSING_ERRORS as error:
        raise SandboxError("the database did not answer") from error
    finally:
        connection.close()
    environment = workshop.certificate_variables(choices.certificates) | {each.name: each.text for each in own}
    url = settings.BASE_URL + project.url("home")
    environment |= variables.of_deployment(deployment.dags_folder, deployment.dialect, deployment.config_file, url)
    secrets = [secret for each in own for secret in each.secrets()]
    secrets += [secret for each in files.values() for secret in secrets_in_file(b64decode(each))]
    try:
        egress = shop.egress
        if egress and deployment.virtualenv_pythons is not None:
            egress, secrets = workshop.with_index(egress), [*secrets, *choices.secrets]
            environment = workshop.index_variables(choices) | environment
        tools = shop.with_pythons(shop.install(locked), deployment.virtualenv_pythons or ())
        with starts.turn():
            return Sandbox(tools, workspace(deployment), environment, egress, shop.ration, secrets, files, revision)
    except (OSError, workshop.BuildError) as error:
        raise SandboxError(str(error)) from error
