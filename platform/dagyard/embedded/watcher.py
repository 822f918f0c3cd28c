"""Deploys a folder to the starter project, and again whenever a file in it is saved."""

from __future__ import annotations

import math
import sys
from pathlib import Path

import watchfiles
from django.conf import settings
from django.db import connection
from django_scopes import scope

from apps.accounts.models import Organization
from apps.deployments.services import deployment_from_folder, deployment_wait
from apps.projects.models import Project
from dagyard.embedded.welcome import ORGANIZATION
from dagyard.errors import InvalidError
from dagyard.terminal import plain


def _deploy(folder: Path) -> None:

    project, _ = Project.objects.get_or_create(organization=Organization.objects.get(slug=ORGANIZATION), slug="starter")
    with scope(project=project):
        if not (deployment := deployment_from_folder(project=project, folder=folder)):
            return
        deployment_wait(deployment, math.inf)
        print(f"Deployment {deployment.number} is {deployment.status}: {settings.BASE_URL}{project.url('dags')}")
        for error in deployment.errors():
            line = f", line {error['line']}" if error["line"] else ""
            print(plain(f"  {error['file']}{line}: {error['message']}"))


def main(folder: Path) -> None:
    def outside_our_data(change: watchfiles.Change, path: str) -> bool:
        return not Path(path).is_relative_to(settings.DATA.root) and watchfiles.DefaultFilter()(change, path)

    first = True
    # The first yield shows that the watch is in place, so that no save can fall between a deploy and the watch.
    for changes in watchfiles.watch(folder, watch_filter=outside_our_data, rust_timeout=200, yield_on_timeout=True):
        if changes or first:
            try:
                _deploy(folder)
            except (InvalidError, FileNotFoundError, PermissionError) as error:
                print(f"Not deployed: {error}")
            first = False
            sys.stdout.flush()
            connection.close()
