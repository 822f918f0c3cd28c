"""A build: resolving a project's requirements with uv, and installing the result."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import distributions
from itertools import product
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dagyard_core import sandbox_paths, wire

Attempt = tuple[str, list[str], list[str]]  # A Python, more constraints, and the packages that may not be built.
_SETTINGS = {"UV_CACHE_DIR": "/data/cache", "UV_SYSTEM_CERTS": "1", "UV_NO_CONFIG": "1", "UV_PYTHON_DOWNLOADS": "never"}
_PIN = re.compile(r"^([\w.-]+)==(\S+)(?: \\\n(?: +--hash=\S+(?: \\)?\n)+|\n)", re.MULTILINE)
# uv's reason when the fault is not in the versions, so that others would fare no better.
_NOT_THE_VERSIONS = re.compile(
    r"Failed to (fetch|parse|download)|Couldn't parse|Error while|not found in the package registry"
)


def _uv(*arguments: str, show: bool = True) -> str:
    """Returns its reason if it fails."""
    process = subprocess.Popen(
        ["uv", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    )
    lines = []
    for line in process.stderr or ():
        lines.append(line)
        print(line * show, end="")
    if not process.wait():
        return ""
    start = next((place for place, line in enumerate(lines) if line.lstrip().startswith(("error", "×"))), 0)
    return "".join(lines[start:]).strip() or "uv ended without a word."


def _file(name: str, lines: Iterable[str]) -> str:
    """In the working folder, since that is where relative paths in it start."""
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def _enter(folder: str) -> None:
    os.environ.update(_SETTINGS)
    os.chdir(os.path.join(sandbox_paths.HOME, folder))


def _strategy(options: Iterable[str]) -> list[str]:
    """With an extra index, pip takes the best version that any has. A private index is trusted alone, and first."""
    has_extra = any(option.startswith("--extra-index-url") for option in options)
    return ["--index-strategy=unsafe-best-match"] * (has_extra and "UV_INDEX" not in os.environ)


class _Resolver:
    def __init__(self, recipe: dict[str, Any], earlier: dict[str, str], stand_ins: dict[str, str]) -> None:
        self._recipe, self._earlier, self._stand_ins = recipe, earlier, stand_ins
        self.swaps: list[str] = []
        self._results: dict[str, wire.Resolved] = {}

    def search(self, pythons: list[str], ready_made: list[str]) -> Attempt | None:
        """Each Python with nothing slow to build, giving up our own preferences a set at a time."""
        blamed: set[str] = set()
        for preferences, python in product(self._recipe["preferences"], pythons):
            if not (failure := self.attempt(python, preferences, ready_made).failure):
                return python, preferences, ready_made
            if _NOT_THE_VERSIONS.search(failure):
                return None
            if python == min(pythons):
                blamed = {name for name in ready_made if "wheels" in failure and name in failure}
        # What has to be built after all is so old that the oldest Python suits it best.
        return self.search(sorted(pythons), [name for name in ready_made if name not in blamed]) if blamed else None

    def attempt(self, python: str, preferences: list[str], ready_made: list[str]) -> wire.Resolved:
        if (key := repr((python, preferences, ready_made))) not in self._results:
            self._results[key] = self._compile(python, preferences, ready_made)
        return self._results[key]

    def _compile(self, python: str, preferences: list[str], ready_made: list[str]) -> wire.Resolved:
        recipe, output = self._recipe, Path("/tmp/lock.txt")
        wanted, excluded = list(recipe["wanted"]), list(recipe["excluded"])
        swaps: list[str] = []
        while True:
            _file(str(output), (f"{name}=={version}" for name, version in self._earlier.items()))
            failure = _uv(
                *("pip", "compile", "--no-header", "--no-annotate", "--generate-hashes", f"--python-version={python}"),
                *(_file("dagyard-requirements.txt", [*recipe["options"], *wanted]), f"--output-file={output}"),
                *("--constraints", _file("dagyard-constraints.txt", [*recipe["constraints"], *preferences])),
                *("--excludes", _file("dagyard-excludes.txt", excluded), f"--python={sys.executable}"),
                *(f"--only-binary={name}" for name in ready_made),
                *_strategy(recipe["options"]),
                show=False,
            )
            if failure:
                return wire.Resolved(failure=failure)
            pins = dict(_PIN.findall(lock := output.read_text()))
            if not (swapped := pins.keys() & self._stand_ins.keys()):
                break
            for name in swapped:
                wanted.append(stand_in := self._stand_ins[name].format(pins[name]))
                excluded.append(name)
                swaps.append(f"Installing {stand_in} in place of {name}, which needs a database's headers to build.\n")
        self.swaps = swaps
        return wire.Resolved(python, "".join(f"{option}\n" for option in recipe["options"]) + _PIN.sub(self._pin, lock))

    def _pin(self, pin: re.Match[str]) -> str:
        """A project's own hashes are the ones that count. uv would put the index's in their place."""
        for requirement, hashes in self._recipe["hashes"].items():
            name, _, version = requirement.partition("==")
            if name == pin[1] and Version(version.lstrip("=")) == Version(pin[2]):
                return f"{pin[1]}=={pin[2]} {' '.join(f'--hash={each}' for each in hashes)}\n"
        return pin[0]


def _holds(requirement: str, lock: str) -> bool | None:
    """None if the package is not in the lock."""
    wanted = Requirement(requirement)
    pin = re.search(rf"^{wanted.name}==(\S+)", lock, re.MULTILINE)
    return wanted.specifier.contains(pin[1], prereleases=True) if pin else None


def resolve(
    recipe: dict[str, Any],
    earlier: dict[str, str],
    slow_to_build: list[str],
    stand_ins: dict[str, str],
    implied: list[list[str]],
    companions: dict[str, list[str]],
) -> wire.Resolved:
    _enter(recipe["folder"])
    print("Resolving the packages.")
    # What the sandbox has already stays at its version if it can, since our own libraries are known to work with it.
    earlier = {canonicalize_name(each.name): each.version for each in distributions()} | earlier
    resolver = _Resolver(recipe, earlier, stand_ins)
    if not (found := resolver.search(recipe["pythons"], slow_to_build)):
        found = recipe["pythons"][0], [], []  # The reason that matters is the one without our own wishes.
    python, preferences, ready_made = found
    if (resolved := resolver.attempt(*found)).failure:
        print(resolved.failure)
        return resolved
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", resolved.lock, re.MULTILINE))
    if lacking := sorted({each for name in pins for each in companions.get(name, ()) if each not in pins}):
        fuller = _Resolver(recipe | {"wanted": [*recipe["wanted"], *lacking]}, earlier | pins, stand_ins)
        if not (mended := fuller.attempt(*found)).failure:
            print(f"Adding {', '.join(lacking)}, for providers that other packages brought.")
            resolver, resolved = fuller, mended
    for condition, consequence in implied:
        if _holds(condition, resolved.lock) and _holds(consequence, resolved.lock) is False:
            stricter = [*preferences, consequence]
            if not (mended := resolver.attempt(python, stricter, ready_made)).failure:
                resolved, preferences = mended, stricter
    print(*resolver.swaps, sep="", end="")
    if python != (first := recipe["pythons"][0]):
        print(f"Using Python {python}, since these versions are not ready-made for {first}.")
    return resolved


def install(lock: str, folder: str) -> wire.Resolved:
    _enter(folder)
    shutil.rmtree(sandbox_paths.BUILT, ignore_errors=True)
    failure = _uv(
        "venv", "--quiet", "--relocatable", "--system-site-packages", "--python", sys.executable, sandbox_paths.BUILT
    )
    arguments = ["--python", sandbox_paths.BUILT, "--no-deps", "--compile-bytecode", *_strategy(lock.splitlines())]
    return wire.Resolved(failure=failure or _uv("pip", "install", *arguments, "-r", _file("dagyard-lock.txt", [lock])))
