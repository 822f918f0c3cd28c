"""Reading a project's requirements file or pyproject.toml, as pip would. uv does the resolving."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from dagyard.errors import InvalidError
from dagyard_core.limits import MB

_LARGEST_FILE = 5 * MB
_MOST_FILES = 100
_INCLUDE = re.compile(r"(?P<option>-r|-c|--requirements?|--constraints?)[\s=]*(?P<target>.+)")
_EDITABLE = re.compile(r"(-e|--editable)[\s=]*")
_HASH = re.compile(r"\s+--hash[=\s]+(\S+)")


@dataclass
class Requirements:
    wanted: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)  # Such as --index-url.
    hashes: dict[str, list[str]] = field(default_factory=dict)  # By `name==version`.
    files: list[str] = field(default_factory=list)

    def named(self) -> dict[str, Requirement]:
        return {canonicalize_name(each.name): each for line in self.wanted if (each := parse(line))}

    @property
    def uses_local_files(self) -> bool:
        """Whether the result depends on more of the project than these lines."""
        paths = [line for line in self.wanted if "file:" in line or not ("://" in line or parse(line))]
        return bool(paths or [line for line in self.options if line.startswith(("-f", "--find")) and "://" not in line])


def parse(line: str) -> Requirement | None:
    """None for a path, a bare URL, or a mistake that uv will name."""
    try:
        return None if line.endswith((".whl", ".tar.gz", ".zip")) and "@" not in line else Requirement(line)
    except InvalidRequirement:
        return None


def read_text(root: Path, path: Path) -> str:
    """A file of the project's, in UTF-8 or, as PowerShell saves one, UTF-16."""
    if not path.resolve().is_relative_to(root.resolve()) or not path.is_file():
        raise InvalidError(
            f"{path.relative_to(root) if path.is_relative_to(root) else path} is not a file in the project."
        )
    if path.stat().st_size > _LARGEST_FILE:
        raise InvalidError(f"{path.relative_to(root)} is larger than {_LARGEST_FILE // MB} MB.")
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def find(root: Path, dags_folder: str) -> Path | None:
    """The one nearest to the DAG folder: beside it, further up, or else in it."""
    folders = [*(root / parent for parent in Path(dags_folder).parents), root / dags_folder]
    for name in ("requirements.txt", "pyproject.toml"):
        for folder in folders:
            for path in sorted(folder.iterdir()):
                if path.name.lower() == name and path.is_file():
                    return path
    return None


def read(root: Path, path: Path) -> Requirements:
    found = Requirements()
    if path.suffix == ".toml":
        _read_project(root, path, found)
    else:
        _read_lines(root, path, found, found.wanted)
    return found


def lines_of(text: str) -> Iterator[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in text.splitlines())
    for line in re.sub(r"\\[ \t]*(\n|$)", " ", "\n".join(lines)).splitlines():
        if line := line.replace("\xa0", " ").strip():
            yield line


def _read_lines(root: Path, path: Path, found: Requirements, into: list[str]) -> None:
    text = read_text(root, path)
    found.files.append(str(path.resolve().relative_to(root.resolve())))
    if len(found.files) > _MOST_FILES:
        raise InvalidError(f"{found.files[-1]} includes itself, or there are over {_MOST_FILES} requirements files.")
    for line in lines_of(text):
        if include := _INCLUDE.fullmatch(line):
            target, is_constraint = include["target"].strip("\"'"), include["option"].lstrip("-").startswith("c")
            if "://" in target:
                found.wanted.append(f"{'-c' if is_constraint else '-r'} {target}")
            else:
                included = path.parent / target.replace("\\", "/")
                _read_lines(root, included, found, found.constraints if is_constraint else found.wanted)
        elif line.startswith("-") and not _EDITABLE.match(line):
            found.options.append(line)
        else:
            into.append(plain := _HASH.sub("", _EDITABLE.sub("", line, 1) if line[0] == "-" else line).strip())
            if (hashes := _HASH.findall(line)) and (pin := parse(plain)):
                found.hashes[f"{canonicalize_name(pin.name)}{pin.specifier}"] = hashes


def _toml(root: Path, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(root, path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InvalidError(f"{path.relative_to(root)} is not valid TOML: {error}.") from None


def _read_project(root: Path, path: Path, found: Requirements) -> None:
    project = _toml(root, path)
    found.files.append(str(path.relative_to(root)))
    try:
        found.wanted += map(str.strip, project.get("project", {}).get("dependencies", ()))
        poetry = project.get("tool", {}).get("poetry", {}).get("dependencies", {})
        found.wanted += filter(None, (_from_poetry(*item) for item in poetry.items() if item[0] != "python"))
        for lock in (path.with_name(name) for name in ("uv.lock", "poetry.lock") if path.with_name(name).is_file()):
            found.files.append(str(lock.relative_to(root)))
            versions: dict[str, list[str]] = {}
            for package in _toml(root, lock).get("package", ()):
                versions.setdefault(package["name"], []).append(package.get("version"))
            # Several versions of one package are each for some other Python, and which is ours is not known yet.
            found.constraints += [f"{name}=={pins[0]}" for name, pins in versions.items() if len(pins) == 1 and pins[0]]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InvalidError(f"The dependencies in {found.files[-1]} cannot be read: {error!r}.") from None


def _from_poetry(name: str, rule: Any) -> str | None:
    rule = {"version": rule} if isinstance(rule, str) else {} if isinstance(rule, list) else rule
    if rule.get("optional"):
        return None
    name += f"[{','.join(rule['extras'])}]" if rule.get("extras") else ""
    if "git" in rule:
        revision = rule.get("rev") or rule.get("tag") or rule.get("branch")
        return f"{name} @ git+{rule['git']}{f'@{revision}' if revision else ''}"
    if "path" in rule or "url" in rule:
        return str(rule.get("url") or f"./{rule['path']}")
    specifiers = ",".join(filter(None, (_specifier(part.strip()) for part in rule.get("version", "*").split(","))))
    return name + specifiers + (f" ; {rule['markers']}" if "markers" in rule else "")


def _specifier(text: str) -> str:
    if text == "*" or "||" in text:
        return ""
    if text[0] not in "^~" or text.startswith("~="):
        return f"=={text.lstrip('=')}" if text[0].isdigit() or re.match(r"=\d", text) else text
    numbers = [int(part) for part in re.findall(r"\d+", re.split(r"[a-z]", text)[0])]
    first_nonzero = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
    fixed = first_nonzero if text[0] == "^" else min(1, len(numbers) - 1)
    return f">={text[1:].strip()},<{'.'.join(map(str, [*numbers[:fixed], numbers[fixed] + 1]))}"
