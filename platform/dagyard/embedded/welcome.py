"""On the first `dagyard up`, an account with the examples."""

from __future__ import annotations

import shlex

from django.conf import settings
from django.db import transaction
from django_scopes import scope

from apps.accounts import services as accounts
from apps.accounts.models import Organization, User
from apps.deployments.services import deployment_from_folder
from apps.projects.services import project_create
from dagyard import config

OWNER, ORGANIZATION = "owner@localhost", "local"


@transaction.atomic
def welcome(*, with_examples: bool) -> str:
    """Returns how to sign in."""
    if not User.objects.filter(email=OWNER).exists():
        accounts.owner_ensure(email=OWNER, slug=ORGANIZATION)
        User.objects.filter(email=OWNER).update(is_superuser=True)
        if with_examples:
            project = project_create(organization=Organization.objects.get(slug=ORGANIZATION), slug="examples")
            with scope(project=project):
                deployment_from_folder(project=project, folder=config.BUNDLE / "examples")
    if User.objects.exclude(last_login=None).exists():
        data = shlex.quote(str(settings.DATA.root))
        return f"For a link that signs you in, run: dagyard admin sign-in-link --data {data} --email {OWNER}"
    return f"Sign in with this link, which works once: {accounts.sign_in_link_create(user=accounts.user_find(OWNER))}"
