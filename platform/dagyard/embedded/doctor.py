"""`dagyard doctor`."""

from __future__ import annotations

import os
from collections.abc import Iterator

from dagyard import config
from dagyard.embedded import toolchain
from dagyard.embedded.probe import probe_sandbox
from dagyard_core import limits
from dagyard_sandbox import cgroups, seccomp
from dagyard_sandbox.jail import HOST_TENANT

_BY_CONTROLLER = {
    "memory": ("An organization's memory", "checked ten times a second only, so a burst can pass the quota"),
    "pids": ("An organization's processes", f"{limits.SANDBOX_PROCESSES:,} for each sandbox, however many it has"),
    "cpu": ("CPU share", "the kernel shares it between tasks, not between organizations"),
}
_REMEDY = (
    "For cgroups, give Dagyard one of its own: a systemd service with Delegate=yes, or "
    "`systemd-run --user --scope -p Delegate=yes dagyard up`. On cgroup v1, run it as root."
)


def report() -> Iterator[str]:
    """Raises StartError if Dagyard cannot run here."""

    def line(holds: object, subject: str, how: str) -> str:
        return f"{'yes' if holds else 'NO':5}{subject:30}{how}"

    config.check()
    with cgroups.prepared() as homes:
        no_network, is_root = probe_sandbox(toolchain.ensure(), config.egress()), os.geteuid() == 0
        yield line(True, "Namespaces", "a sandbox started, with its own users, processes, mounts and network")
        yield line(True, "Seccomp", f"{len(seccomp.REFUSED)} system calls and all rare kinds of socket are refused")
        yield line(not no_network, "Network and DNS", no_network or "through pasta, under the egress rule")
        own_user = f"id {HOST_TENANT}" if is_root else "tenants run as the server's user, since it is not root"
        yield line(is_root, "A host user for tenants", own_user)
        memory, log = (config.number(f"DAGYARD_TASK_{name}_MB") for name in ("MEMORY", "LOG"))
        yield line(True, "A task's limits", f"{memory:,} MB, {limits.TASK_PROCESSES:,} processes, {log:,} MB of log")
        yield line(True, "An organization's storage", "measured whenever the disk's free space falls")
        for controller, (subject, fallback) in _BY_CONTROLLER.items():
            home = homes.get(controller)
            yield line(home, subject, f"cgroup v{1 + cgroups.is_v2(home)}" if home else fallback)
        if len(homes) < len(_BY_CONTROLLER):
            yield f"\n{_REMEDY}"
