from __future__ import annotations

import sys

from dagyard.errors import StartError
from dagyard_sandbox.errors import SandboxError
from dagyard_sandbox.jail import Jail, Toolchain
from dagyard_sandbox.network import Egress


def probe_sandbox(tools: Toolchain, egress: Egress) -> str:
    """Raises if no sandbox can start on this host. Returns why they have no network, if they have none."""
    try:
        Jail(tools, ["site"], egress=egress).wait(30)
        return ""
    except SandboxError as error:
        no_network = str(error)
    try:
        Jail(tools, ["site"]).wait(30)
    except SandboxError as error:
        raise StartError(
            f"This host cannot start a sandbox ({error}), and Dagyard runs no DAG code without one. It needs user "
            "namespaces: set the sysctl user.max_user_namespaces above 0 and, on Ubuntu 23.10 or later, "
            "kernel.apparmor_restrict_unprivileged_userns to 0. A container needs the options in deploy/compose.yaml."
        ) from None
    print(
        f"Warning: tasks will have no network ({no_network}). "
        "To give them one, let this user read and write /dev/net/tun.",
        file=sys.stderr,
    )
    return no_network
