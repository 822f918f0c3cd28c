"""From a project's files and settings to what is to be installed."""

from __future__ import annotations

import hashlib
import re
import ssl
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import Version

from apps.environments import requirements, tables
from apps.environments.imports import find_needs, provider_of
from apps.environments.requirements import Requirements
from dagyard.embedded.toolchain import DEFAULT_PYTHON, PYTHONS
from dagyard.errors import InvalidError
from dagyard_core import airflow_settings

_PROGRAM = re.compile(r"[a-z0-9][a-z0-9_.-]{0,100}(=[0-9][0-9.]{0,20})?")
_BACKPORT = "apache-airflow-backport-providers-"


@dataclass(frozen=True)
class Choices:
    """A project's settings for its builds."""

    python: str = ""  # Empty to take the newest that its pins are ready-made for.
    programs: tuple[str, ...] = ()
    requirements_file: str = ""
    packages: tuple[str, ...] = ()  # More lines of requirements.
    index_url: str = ""
    certificates: str = ""

    def check(self) -> None:
        if self.python not in ("", *PYTHONS):
            raise InvalidError(f"The Python must be one of {', '.join(PYTHONS)}, not {self.python}.")
        if wrong := [name for name in self.programs if not _PROGRAM.fullmatch(name)]:
            raise InvalidError(f"“{wrong[0]}” is not the name of a conda-forge package, such as git or openjdk=17.")
        if wrong := [line for line in self.packages if not requirements.parse(line)]:
            raise InvalidError(f"“{wrong[0]}” is not a requirement, such as polars or polars==1.9.0.")
        if self.index_url and not re.fullmatch(r"https?://[^\s/\[\]]+(/\S*)?", self.index_url):
            raise InvalidError("The index must be a URL, such as https://user:password@packages.example/simple.")
        try:
            if self.certificates:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=self.certificates)
        except (ssl.SSLError, TypeError, ValueError):
            raise InvalidError("The certificates must be in PEM form, each from BEGIN to END CERTIFICATE.") from None

    @property
    def secrets(self) -> list[str]:
        parts = urlsplit(self.index_url)
        secret = parts.password or parts.username  # A token alone stands where a user's name would.
        return [secret, unquote(secret)] if secret else []


@dataclass(frozen=True)
class Locked:
    python: str = DEFAULT_PYTHON
    programs: tuple[str, ...] = ()
    lock: str = ""  # A requirements file with every version fixed. Empty if there is nothing to install.
    folder: str = "."  # Where its relative paths start.
    tree: str = ""  # The digest of the project's files, if it installs some of them.

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.python, self.lock, self.folder, self.tree])).hexdigest()[:32]

    def versions(self) -> dict[str, str]:
        return dict(re.findall(r"^([\w.-]+)==(\S+)", self.lock, re.MULTILINE))


@dataclass(frozen=True)
class Recipe:
    """All that decides a build. One that is the same as an earlier one is not built again."""

    wanted: tuple[str, ...]
    constraints: tuple[str, ...]
    options: tuple[str, ...]
    hashes: dict[str, list[str]]
    excluded: tuple[str, ...]
    preferences: tuple[tuple[str, ...], ...]  # Sets of constraints of our own. The first that can be met is used.
    pythons: tuple[str, ...]
    programs: tuple[str, ...]
    index: str  # Without its password.
    folder: str
    tree: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    @property
    def is_empty(self) -> bool:
        return not self.wanted and not self.programs and self.pythons[0] == DEFAULT_PYTHON


@dataclass
class Survey:
    recipe: Recipe
    files: list[str]  # Those that the requirements were read from.
    added: dict[str, str]  # What the requirements left out, with the reason for each.
    notes: list[str]
    virtualenv_pythons: list[str] | None
    config_file: str = ""
    ignored_settings: list[str] = field(default_factory=list)

    def describe(self) -> str:
        lines = [f"Requirements: {', '.join(self.files)}"] if self.files else []
        lines += [*self.notes, *(f"Adding {name}: {reason}." for name, reason in self.added.items())]
        return "".join(f"{line}\n" for line in lines)


def survey(
    root: Path, tree_digest: str, dags_folder: str, dialect: int, choices: Choices, *, with_files: bool = True
) -> Survey:
    """Raises InvalidError for a file that cannot be read. `with_files` are the requirements and airflow.cfg."""
    path = root / choices.requirements_file if choices.requirements_file else requirements.find(root, dags_folder)
    given = requirements.read(root, path) if path and with_files else Requirements()
    given.wanted += choices.packages
    beside = root if dags_folder == "." else (root / dags_folder).parent
    needs = find_needs(root, [root / dags_folder, beside / "plugins", beside / "config", beside, root])
    config_file, settings = _read_config(root, beside) if with_files else ("", {})
    if backend := re.match(r"airflow\.(providers\..*)", settings.get(("secrets", "backend"), "")):
        needs.packages |= dict.fromkeys(filter(None, [provider_of(backend[1])]), "it is the secrets backend")

    notes = _raise_pins_to_floors(given)
    named = given.named()
    ours = [name for name in named if name in tables.AIRFLOW_ITSELF or name.startswith(_BACKPORT)]
    added = _with_companions(needs.packages | _extras(given, ours), [*named])
    added = {name: why for name, why in sorted(added.items()) if name not in named and not _has_stand_in(name, given)}
    era = tables.OF_AIRFLOW_2 if dialect == 2 or "astro-sdk-python" in {*named, *added} else ()
    tiers = [era, _last_releases_below(needs.ceilings, named)]
    left_out = {str(named[name]) for name in ours}
    wanted = [line for line in given.wanted if str(requirements.parse(line)) not in left_out]
    recipe = Recipe(
        wanted=(*wanted, *added) if added or any(not line.startswith("-c ") for line in wanted) else (),
        constraints=tuple(given.constraints),
        options=tuple(given.options),
        hashes=given.hashes,
        # With psycopg 3 at hand, PostgresHook would use it, and code written for psycopg2 would break.
        excluded=(*tables.AIRFLOW_ITSELF, *(() if "psycopg" in named else ["psycopg"])),
        preferences=tuple(dict.fromkeys(sum(tiers[start:], ()) for start in range(len(tiers) + 1))),
        pythons=(choices.python,) if choices.python else (DEFAULT_PYTHON, "3.11", "3.10", "3.13"),
        programs=tuple(sorted(set(choices.programs))),
        index=re.sub(r"//.*@", "//", choices.index_url),
        folder=str(Path(given.files[0]).parent) if given.files else ".",
        tree=tree_digest if given.uses_local_files else "",
    )
    notes += [f"Leaving out {name}: Dagyard takes its place." for name in ours if name in tables.AIRFLOW_ITSELF]
    notes += [f"Preferring {ceiling}: {reason}." for ceiling, reason in needs.ceilings.items()]
    ignored = airflow_settings.ignored(settings)
    return Survey(recipe, given.files, added, notes, needs.virtualenv_pythons, config_file, ignored)


def _raise_pins_to_floors(given: Requirements) -> list[str]:
    notes = []
    for lines in (given.wanted, given.constraints):
        for line in [line for line in lines if "==" in line]:
            pin = requirements.parse(line)
            if pin and (floor := tables.FLOORS.get(canonicalize_name(pin.name))):
                versions = (each.version.removesuffix(".*") for each in pin.specifier if each.operator == "==")
                if any(Version(version) < Version(floor) for version in versions):
                    lines[lines.index(line)] = pin.name + (
                        f"~={floor}" if tables.PROVIDER in pin.name else f">={floor}"
                    )
                    notes.append(f"Raising {line}: Dagyard's airflow package needs {floor} or later.")
    return notes


def _last_releases_below(ceilings: Iterable[str], named: Container[str]) -> tuple[str, ...]:
    """Left open downwards, a conflict would be settled with a release that is too old to import."""
    lowest = dict(sorted(((name, int(major)) for name, major in (each.split("<") for each in ceilings)), reverse=True))
    return tuple(f"{name}<{major}" if name in named else f"{name}=={major - 1}.*" for name, major in lowest.items())


def _has_stand_in(name: str, given: Requirements) -> bool:
    return any(re.split(r"[=\[]", tables.STAND_INS.get(each, ""))[0] == name for each in given.named())


def _extras(given: Requirements, ours: list[str]) -> dict[str, str]:
    found = {}
    for name in ours:
        if name.startswith(_BACKPORT):
            found[name.replace(_BACKPORT, tables.PROVIDER)] = f"it is today's {name}"
    for each in filter(None, map(requirements.parse, given.wanted)):
        for extra in each.extras if canonicalize_name(each.name) in ours else ():
            extra = canonicalize_name(extra)
            if package := tables.PROVIDER + extra if extra in tables.PROVIDERS else tables.EXTRAS.get(extra):
                found[package] = f"it is Airflow's extra “{extra}”"
    return found


def _with_companions(added: dict[str, str], listed: list[str]) -> dict[str, str]:
    added, names = dict(added), [*listed, *added]
    for name in names:
        for companion in tables.COMPANIONS.get(plain := name.partition("[")[0], ()):
            if companion not in added:
                added[companion] = f"it goes with {plain}"
                names.append(companion)
    return added


def _read_config(root: Path, beside: Path) -> tuple[str, dict[airflow_settings.Name, str]]:
    for path in (folder / "airflow.cfg" for folder in (beside, beside / "config", root, root / "config")):
        if path.is_file():
            try:
                airflow_settings.check(settings := airflow_settings.from_file(path.read_text("utf-8-sig", "replace")))
            except ValueError as error:
                raise InvalidError(f"{path.relative_to(root)}: {error}") from None
            return str(path.relative_to(root)), settings
    return "", {}
