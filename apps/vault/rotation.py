"""Changing the master key. Projects' own keys stay, so no secret is rewritten."""

from __future__ import annotations

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.db import transaction

from apps.projects import keys
from apps.projects.models import Project


def rotate() -> int:
    """Returns how many keys it wrapped. If it is interrupted, all still open."""
    with settings.DATA.keys_locked():
        settings.DATA.add_master_key()
        master, projects = keys.master(), list(Project.objects.values_list("pk", "wrapped_key"))
        for pk, wrapped in projects:
            Project.objects.filter(pk=pk).update(wrapped_key=master.rotate(wrapped).decode())
        with transaction.atomic():
            for each in (factors := list(Authenticator.objects.select_for_update())):
                each.data |= {
                    name: master.rotate(each.data[name]).decode() for name in each.data.keys() & {"secret", "seed"}
                }
                each.save(update_fields=["data"])
    return len(projects) + len(factors)
