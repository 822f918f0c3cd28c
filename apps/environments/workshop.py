"""Resolving and installing one project's packages, in a sandbox that has none of its secrets and not its disk."""

from __future__ import annotations

import codecs
import fcntl
import functools
import os
import re
import shutil
import ssl
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import uv

from apps.environments import tables
from apps.environments.recipe import Choices, Locked, Recipe
from dagyard import config
from dagyard.embedded import toolchain
from dagyard.errors import InvalidError
from dagyard_core import sandbox_paths, wire
from dagyard_sandbox.errors import ProcessError
from dagyard_sandbox.jail import Toolchain
from dagyard_sandbox.network import Egress
from dagyard_sandbox.ration import Ration
from dagyard_sandbox.sandbox import Sandbox, Workspace
from dagyard_sandbox.session import Deaf, Session

Say = Callable[[str], Any]


class BuildError(InvalidError):
    pass


@functools.cache
def operators_index() -> str:
    """Whichever uv would use on this machine, by its own default or the operator's settings."""
    ask = [uv.find_uv_bin(), "pip", "compile", "--quiet", "--offline", "--no-header", "--emit-index-url", "-"]
    ask += ["--python", str(toolchain.locate().python / "bin/python")]
    return subprocess.run(ask, input="", capture_output=True, text=True, check=True, cwd="/").stdout.split()[1]


def with_index(egress: Egress) -> Egress:
    """The operator's index can be reached wherever it is."""
    url = urlsplit(operators_index())
    place = url.hostname or "", url.port or (80 if url.scheme == "http" else 443)
    return replace(egress, services=(*egress.services, place)) if url.hostname else egress


def index_variables(choices: Choices) -> dict[str, str]:
    own = dict.fromkeys(("UV_INDEX", "PIP_EXTRA_INDEX_URL"), choices.index_url) if choices.index_url else {}
    return dict.fromkeys(("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), operators_index()) | own


def certificate_variables(extra: str) -> dict[str, str]:
    """The runner joins these to the system's. The operator's own bundle is one that the sandbox does not see."""
    own = ssl.get_default_verify_paths().cafile if os.environ.get("SSL_CERT_FILE") else None
    return {"DAGYARD_CERTIFICATES": "\n".join([Path(own).read_text(errors="replace") if own else "", extra]).strip()}


class _Log(Deaf):
    def __init__(self, say: Say) -> None:
        self._say, self._decoder = say, codecs.getincrementaldecoder("utf-8")("replace")

    def hear(self, output: bytes) -> None:
        self._say(self._decoder.decode(output))


@dataclass
class Workshop:
    """`home` holds the project's environments and its download cache, which no other project reads."""

    home: Path
    tree: Path
    choices: Choices
    egress: Egress | None
    say: Say = lambda text: None
    ration: Ration | None = None

    def resolve(self, recipe: Recipe, earlier: Locked | None = None) -> Locked:
        """Versions in `earlier` are kept where they still fit."""
        locked = Locked(recipe.pythons[0], recipe.programs, "", recipe.folder, recipe.tree)
        if not recipe.wanted:
            return locked
        facts = {"slow_to_build": tables.SLOW_TO_BUILD, "stand_ins": tables.STAND_INS, "implied": tables.IMPLIED}
        facts["companions"] = {
            name: each for name, each in tables.COMPANIONS.items() if name.startswith(tables.PROVIDER)
        }
        with self._turn():
            tools = self._tools(Locked(recipe.pythons[0]))
            pins = earlier.versions() if earlier else {}
            resolved = self._order(tools, "resolve", recipe=vars(recipe), earlier=pins, **facts)
        if resolved.python not in recipe.pythons:
            raise BuildError("The packages could not be resolved.")
        return replace(locked, python=resolved.python, lock=resolved.lock)

    def install(self, locked: Locked) -> Toolchain:
        """Costs nothing if this machine has it already."""
        tools, folder = self._tools(locked), self.home / locked.digest
        if not locked.lock:
            return tools
        if not folder.exists():
            with self._turn():
                if not folder.exists():
                    self._order(tools, "install", lock=locked.lock, folder=locked.folder)
                    self._take(folder)
        return replace(tools, packages=folder)

    def with_pythons(self, tools: Toolchain, versions: Iterable[str]) -> Toolchain:
        return replace(tools, other_pythons=tuple((each, self._tools(Locked(each)).python) for each in versions))

    def _take(self, folder: Path) -> None:
        # Moved out of the build's reach before it is looked at: a link here would have a host's folder mounted.
        taken = self.home / f".{uuid4().hex}"
        with suppress(OSError):
            (self.home / "workshop" / sandbox_paths.BUILT.lstrip("/")).rename(taken)
        if taken.is_symlink() or not taken.is_dir():
            taken.unlink(missing_ok=True)
            raise BuildError("The build left no environment.")
        taken.rename(folder)

    def _tools(self, locked: Locked) -> Toolchain:
        try:
            return toolchain.ensure(locked.python, locked.programs, self.say)
        except toolchain.FetchError as error:
            what = ", ".join([f"Python {locked.python}", *locked.programs])
            raise BuildError(f"{what} could not be fetched from conda-forge: {error.cause}") from None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        self.home.mkdir(parents=True, exist_ok=True)
        with (self.home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                for name in ("work", "tmp", "home"):
                    shutil.rmtree(self.home / "workshop" / name, ignore_errors=True)

    def _order(self, tools: Toolchain, op: str, **body: Any) -> wire.Resolved:
        if not self.egress:
            raise BuildError("Packages cannot be installed, since sandboxes have no network on this machine.")
        variables = index_variables(self.choices) | certificate_variables(self.choices.certificates)
        workspace = Workspace(self.tree, self.home / "workshop", uuid4().hex)
        sandbox = Sandbox(tools, workspace, variables, with_index(self.egress), self.ration)
        try:
            with Session(_Log(self.say)) as session:
                session.fork(sandbox)
                reply = session.order(op, wire.Resolved, config.number("DAGYARD_BUILD_TIMEOUT"), **body)
        except ProcessError as error:
            raise BuildError(f"Installing the packages {error}.") from None
        finally:
            sandbox.close()
        if reply.failure:
            raise BuildError("The packages could not be installed. " + re.sub(r"\s+", " ", reply.failure)[:3000])
        return reply
