"""How much of the machine a sandbox may use."""

from __future__ import annotations

import resource
from dataclasses import dataclass, field

from dagyard_core import limits
from dagyard_sandbox import cgroups


@dataclass(frozen=True)
class Ration:
    """Sizes are in bytes. `memory` is for all the organization's sandboxes on this machine together."""

    organization: int
    project: int
    task_memory: int
    memory: int
    storage: int
    homes: cgroups.Homes = field(default_factory=dict)

    def confine(self, pid: int) -> None:
        """The kernel's ceilings are above the warden's limits: the warden can pick out one task, and tell it why."""
        ceilings = {"memory": self.memory + self.memory // 8, "processes": 2 * limits.SANDBOX_PROCESSES}
        cgroups.enter(self.homes, f"organization-{self.organization}", pid, **ceilings)

    def rlimits(self) -> dict[int, int]:
        return {
            resource.RLIMIT_NPROC: limits.SANDBOX_PROCESSES,
            resource.RLIMIT_FSIZE: self.storage + limits.STORAGE_SLACK,
            resource.RLIMIT_CORE: 0,
        }
