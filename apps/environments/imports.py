"""Which packages a project's code calls for. Its files are only searched, never run or even parsed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from apps.environments import tables
from dagyard.embedded.toolchain import PYTHONS
from dagyard_core import removed_names
from dagyard_core.limits import MB
from dagyard_core.zipped import zipped_modules

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+(?P<module>[\w.]+)[ \t]+import[ \t]*(?P<names>\([^()]{0,5000}\)|(?:\\\n|[^\n])*)"
    r"|import[ \t]+(?P<modules>[\w., \t]+))",
    re.MULTILINE,
)
# In a string too, as DAG factories' YAML files name their operators.
_DOTTED = re.compile(r"\b(airflow\.(?:providers|contrib|operators|hooks|sensors)(?:\.\w+){1,8})\.([A-Z]\w*)")
_ARGUMENTS = r"(?:[^()]|\([^()]{0,500}\)){0,2000}?"
_NOT_DEPLOYED_CODE = frozenset({"test", "tests", "docs", "node_modules", "site-packages", "dbt_packages"})


@dataclass
class Needs:
    packages: dict[str, str] = field(default_factory=dict)  # Each with the reason.
    ceilings: dict[str, str] = field(default_factory=dict)  # Constraints, likewise.
    virtualenv_pythons: list[str] | None = None  # None if no task makes a virtual environment.


def sources(root: Path, suffixes: tuple[str, ...] = (".py",)) -> Iterator[tuple[str, str]]:
    """The path and text of each of the project's own files."""
    for folder, folders, files in os.walk(root):
        kept = (name for name in folders if name not in _NOT_DEPLOYED_CODE and name[0] != ".")
        folders[:] = sorted(name for name in kept if not Path(folder, name, "pyvenv.cfg").exists())
        for path in (Path(folder, name) for name in sorted(files) if name.endswith((*suffixes, ".zip"))):
            if path.suffix == ".zip":
                for name, text in zipped_modules(path, 2 * MB):
                    yield f"{path.relative_to(root)}/{name}", text.decode("utf-8-sig", "replace")
            elif path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    yield str(path.relative_to(root)), file.read(2 * MB)


def imported(text: str) -> Iterator[tuple[str, str]]:
    """Each module, with a name that is taken from it or none."""
    for match in _IMPORT.finditer(text):
        parts = re.sub(r"#.*|;.*|[()\\]", "", match["names"] or match["modules"] or "").split(",")
        for name in (words[0] for part in parts if (words := part.split())):
            yield (match["module"], name) if match["module"] else (name, "")


def find_needs(root: Path, search_path: list[Path]) -> Needs:
    needs = Needs()
    own = {path.stem for folder in search_path if folder.is_dir() for path in folder.iterdir() if _is_module(path)}
    seen: set[tuple[str, str]] = set()
    for path, text in sources(root, (".py", ".yml", ".yaml")):
        is_code = path.endswith(".py")
        for module, name in {*(imported(text) if is_code else ()), *_DOTTED.findall(text)} - seen:
            seen.add((module, name))
            if module.startswith("airflow."):
                _of_airflow(needs, module.removeprefix("airflow."), name, path)
            elif (top := module.partition(".")[0]) not in own:
                for known in _prefixes(f"{module}.{name}") & tables.LIBRARIES.keys():
                    needs.packages.setdefault(tables.LIBRARIES[known], f"{path} imports {top}")
        for sign in (sign for sign in tables.SIGNS if is_code and sign in text):
            needs.packages.setdefault(tables.SIGNS[sign], f"{path} uses {sign.rstrip('(')}")
        for scheme, package in (
            ("s3", "amazon[s3fs]"),
            ("gs", "google"),
            ("gcs", "google"),
            ("abfs", "microsoft-azure"),
        ):
            if "ObjectStoragePath" in text and f"{scheme}://" in text:
                needs.packages.setdefault(tables.PROVIDER + package, f"{path} has an ObjectStoragePath on {scheme}")
        if "providers.amazon" in text and re.search(r"deferrable\W{1,5}True", text):
            needs.packages.setdefault(f"{tables.PROVIDER}amazon[aiobotocore]", f"{path} defers to AWS")
        for callee, argument, ceiling in tables.OLD_ARGUMENTS:
            if old := re.search(rf"\b(?P<callee>{callee})\({_ARGUMENTS}\b(?P<argument>{argument})", text):
                reason = f"{path} passes “{old['argument']}” to {old['callee']}, which later ones refuse"
                needs.ceilings.setdefault(ceiling, reason)
        if is_code and re.search(r"[._]virtualenv\b|VirtualenvOperator", text):
            versions = re.findall(r"python_version\s*=\s*['\"]?(3\.1\d)", text)
            needs.virtualenv_pythons = sorted({*(needs.virtualenv_pythons or ()), *versions} & {*PYTHONS})
    return needs


def _is_module(path: Path) -> bool:
    # A folder with no __init__.py, such as docker/, gives way to an installed package of its name.
    return path.suffix == ".py" or (path / "__init__.py").is_file()


def _prefixes(dotted: str) -> set[str]:
    parts = dotted.split(".")[:10]
    return {".".join(parts[:length]) for length in range(1, len(parts) + 1)}


def provider_of(module: str) -> str | None:
    """For a module under `airflow.`"""
    parts = module.split(".")
    names = ("-".join(parts[1:3]), "-".join(parts[1:2])) if parts[0] == "providers" else ()
    return next((tables.PROVIDER + name for name in names if name in tables.PROVIDERS), None)


def _of_airflow(needs: Needs, module: str, name: str, path: str) -> None:
    if module == "providers.common.compat.sdk":  # The runtime has it.
        return
    reason, old = f"{path} imports airflow.{module}", removed_names.table()
    if f"{module}.{name}" in old:  # A module, taken from its package.
        module, name = f"{module}.{name}", ""
    # A whole old module calls for the providers of its names, but for no old release of them.
    for each in [name] if name not in ("", "*") else ("." in module and old.get(module)) or [""]:
        fate = removed_names.fate(module, each)
        if not (provider := provider_of(f"{fate.module}.{fate.name}")):
            continue
        needs.packages.setdefault(provider, reason)
        if fate.below and name and fate.name not in removed_names.ADAPTED:
            needs.ceilings.setdefault(f"{provider}<{fate.below}", f"{path} imports {name}, which later ones lack")
        others = [each for part in _prefixes(fate.module) for each in tables.MODULE_COMPANIONS.get(part, ())]
        if ".transfers." in fate.module:
            words = fate.module.rpartition(".")[2].split("_")
            others += [tables.PROVIDER + tables.SYSTEMS[word] for word in words if word in tables.SYSTEMS]
        for other in others:
            needs.packages.setdefault(other, reason)
