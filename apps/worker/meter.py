"""The thread that counts what projects use, and tells the warden who is over their storage quota.

A plain folder has no quota, and measuring one is slow. But the disk's free space is quick to read, and until that has
fallen by the room that an organization had left, the organization cannot have passed its quota.
"""

from __future__ import annotations

import shutil
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import date

from django.conf import settings
from django.db import connection

from apps.accounts.models import Organization
from apps.jobs.services import wake
from apps.projects.halting import delete_due_organizations
from apps.projects.models import Project
from apps.usage.services import files_elsewhere, folders_of, month_open, seconds_add, storage_record, this_month
from apps.worker.loop import Loop
from dagyard.embedded import toolchain
from dagyard_core.limits import MB
from dagyard_sandbox import cgroups, folders
from dagyard_sandbox.warden import warden

_PAUSE, _FLUSH, _MEASURE = 0.25, 10, 600


@dataclass
class _Account:
    """An organization that has had a sandbox since it was last measured."""

    due_at: float
    room: int = 0
    projects: set[int] = field(default_factory=set)
    not_before: float = 0


def _room(organization_pk: int) -> int:
    found = Organization.objects.filter(pk=organization_pk).first()
    if (room := found.quota("storage_mb") * MB - found.stored_bytes if found else 0) < 0:
        warden.excess[organization_pk] = -room
    elif warden.excess.pop(organization_pk, None):
        wake("dispatch")
    return room


def _record_size(organization: int, project: int) -> None:
    device, wards = settings.DATA.shared.stat().st_dev, warden.wards.copy()
    files = (file for ward in wards if ward.ration.project == project for file in ward.table.deleted_files())
    deleted = {file.st_ino: file.st_blocks * 512 for file in files if file.st_dev == device}
    here, elsewhere = folders.size(toolchain.locate(), folders_of(project)), dict(files_elsewhere(project))
    storage_record(organization, project, here + sum(elsewhere.values()) + sum(deleted.values()))


def measure(project: Project) -> None:
    _record_size(project.organization_id, project.pk)
    wake("dispatch")


class Meter:
    def __init__(self) -> None:
        self.loop = Loop("meter", self._step)
        self.seconds: deque[tuple[int, float]] = deque()  # Of tries that have ended, by project.
        self._accounts: dict[int, _Account] = {}
        self._free = shutil.disk_usage(settings.DATA.shared).free
        self._flushed_at = time.monotonic()
        self._month: date | None = None

    def flush(self) -> None:
        totals: dict[int, float] = {}
        for project, seconds in [self.seconds.popleft() for _ in range(len(self.seconds))]:
            totals[project] = totals.get(project, 0) + seconds
        try:
            for project in list(totals):
                seconds_add(project, totals[project])
                del totals[project]
        finally:
            self.seconds.extend(totals.items())

    def _step(self) -> float | None:
        try:
            self._watch_storage()
            if time.monotonic() - self._flushed_at > _FLUSH:
                self._flushed_at = time.monotonic()
                self.flush()
                delete_due_organizations()
                cgroups.remove_empty(settings.CGROUPS)
                if self._month != this_month():
                    month_open()
                    self._month = this_month()
        finally:
            connection.close()
        return _PAUSE if warden.wards else _FLUSH / 5

    def _watch_storage(self) -> None:
        free, now = shutil.disk_usage(settings.DATA.shared).free, time.monotonic()
        fallen, self._free = max(0, self._free - free), free
        while warden.opened:
            project, ration = warden.opened.popitem()
            account = self._accounts.setdefault(ration.organization, _Account(now + _FLUSH))
            account.projects.add(project)
            account.room, account.due_at = _room(ration.organization), min(account.due_at, now + _FLUSH)
        busy = {ward.ration.organization for ward in warden.wards.copy() if ward.charges}
        for organization, account in list(self._accounts.items()):
            account.room -= fallen
            # One that is over may be deleting files, which the disk's free space cannot be trusted to show.
            is_in_doubt = account.room < 0 and (
                fallen > MB or organization in busy or organization not in warden.excess
            )
            if (is_in_doubt or now > account.due_at) and now > account.not_before:
                self._measure(organization, account)
                account.due_at = now + (_FLUSH if is_in_doubt else _MEASURE)

    def _measure(self, organization: int, account: _Account) -> None:
        began, wards = (
            time.monotonic(),
            [ward for ward in warden.wards.copy() if ward.ration.organization == organization],
        )
        for project in account.projects:
            _record_size(organization, project)
        account.room, account.projects = _room(organization), {ward.ration.project for ward in wards}
        account.not_before = time.monotonic() + 4 * (time.monotonic() - began)
        if not wards:
            del self._accounts[organization]
