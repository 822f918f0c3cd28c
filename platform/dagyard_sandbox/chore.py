"""One piece of work on the network for a project, such as fetching from git, with none of its code or its disk."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypeVar

import msgspec

from dagyard_core.limits import MB
from dagyard_sandbox.errors import SandboxError
from dagyard_sandbox.jail import Jail, Mount, Toolchain
from dagyard_sandbox.network import Egress
from dagyard_sandbox.ration import Ration

T = TypeVar("T")
_REPLY_BYTES = 200 * MB


def run(
    toolchain: Toolchain,
    module: str,
    reply: type[T],
    request: Mapping[str, Any],
    *,
    variables: Mapping[str, str],
    egress: Egress,
    ration: Ration,
    seconds: float,
    mounts: Sequence[Mount] = (),
    output: IO[bytes] | None = None,
) -> T:
    """`module` calls `dagyard_runner.chore.serve`. Raises SandboxError if it gives no sound reply in time."""
    with tempfile.TemporaryFile() as replied:
        jail = Jail(toolchain, [f"dagyard_runner.{module}"], mounts=mounts, egress=egress, ration=ration)
        try:
            jail.hand(dict(variables))
            jail.hand(dict(request), replied.fileno(), *([output.fileno()] if output else []))
            jail.wait(seconds)
        finally:
            jail.close()
        replied.seek(0)
        try:
            return msgspec.json.decode(replied.read(_REPLY_BYTES), type=reply)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise SandboxError(f"its reply was malformed or too large ({error})") from None
