"""A deployment's sandbox, and the project's disk that it works on."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dagyard_core import sandbox_paths
from dagyard_core.limits import MB
from dagyard_sandbox.errors import SandboxError
from dagyard_sandbox.jail import Jail, Mount, Toolchain, tenant_folder
from dagyard_sandbox.libraries import WarmLibraries
from dagyard_sandbox.network import Egress
from dagyard_sandbox.ration import Ration
from dagyard_sandbox.session import ForkServer
from dagyard_sandbox.warden import warden

START_SECONDS = 120  # The first start copies the deployment.
_OUTSIDE_BYTES = 16 * MB  # pasta and bubblewrap.


@dataclass(frozen=True)
class Workspace:
    """One deployment's files, and the disk on which its working copy is kept under `name`."""

    source: Path
    disk: Path
    name: str


class Sandbox(ForkServer):
    """A warm process with our `airflow` package imported and no tenant code, which forks for each job."""

    def __init__(
        self,
        toolchain: Toolchain,
        workspace: Workspace,
        environment: Mapping[str, str],
        egress: Egress | None,
        ration: Ration | None = None,
        secrets: Collection[str] = (),
        files: Mapping[str, str] | None = None,
        revision: int = 0,
    ) -> None:
        """`files` are secret ones, in base64 by their paths, as of `revision`. `secrets` must be masked."""
        self.secrets, self.has_packages, self.libraries = secrets, bool(toolchain.packages), WarmLibraries(self)
        disk = workspace.disk
        mounts = [
            Mount(workspace.source, sandbox_paths.SOURCE),
            Mount(tenant_folder(tenant_folder(disk / "work") / workspace.name), sandbox_paths.HOME, writable=True),
            *(Mount(tenant_folder(disk / name), f"/{name}", writable=True) for name in ("tmp", "home", "data")),
        ]
        on_disk = sandbox_paths.ON_DISK  # The runner links those, from inside the walls.
        links = {path: sandbox_paths.SECRET_FILES + path for path in files or () if not path.startswith(on_disk)}
        self._jail = Jail(toolchain, ["dagyard_runner"], mounts=mounts, egress=egress, ration=ration, links=links)
        super().__init__(self._jail.control)
        try:
            self._jail.control.settimeout(START_SECONDS)
            own = {"DAGYARD_SECRET_FILES": json.dumps(files or {}), "DAGYARD_REVISION": str(revision)}
            self._jail.hand({**environment, **own})
            with suppress(ConnectionError):
                for proc in socket.recv_fds(self._jail.control, 1, 1)[1]:
                    if ration:
                        self.ward = warden.open(proc, ration)
                    else:
                        os.close(proc)
                    return
            raise SandboxError(self._jail.last_words())
        except (OSError, SandboxError) as error:
            self._jail.close()
            raise SandboxError(str(error)) from None

    @property
    def alive(self) -> bool:
        return self._jail.alive

    def memory(self) -> int:
        """In bytes, with what its network and its walls take."""
        groups = self.ward.processes().values() if self.ward else ()
        return _OUTSIDE_BYTES + sum(self.ward.table.memory(each) for group in groups for each in group if self.ward)

    def close(self) -> None:
        if self.ward:
            warden.wards.discard(self.ward)
        self.libraries.close()
        super().close()
        self._jail.close()


def carry(toolchain: Toolchain, old: Workspace, new: Workspace, ration: Ration) -> None:
    """Bring what tasks wrote in one working copy into another.

    Tenants control those files and may be changing them, so this too happens behind the walls.
    """
    work = tenant_folder(new.disk / "work")
    if not (work / old.name).is_dir():
        return
    mounts = [Mount(old.source, "/old"), Mount(new.source, "/new"), Mount(work, "/copies", writable=True)]
    Jail(toolchain, ["dagyard_runner.working_copy", old.name, new.name], mounts=mounts, ration=ration).wait(
        START_SECONDS
    )
