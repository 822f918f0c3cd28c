"""A folder on this machine, less what git would ignore and any virtual environment. Nothing here needs Django."""

from __future__ import annotations

import functools
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from apps.deployments.archives import CLUTTER, Entry
from dagyard_core import gitignore

Rules = list[tuple[Path, list[gitignore.Pattern]]]  # The nearest first, each with the folder that it is for.


def _with(rules: Rules, folder: Path, name: str = ".gitignore") -> Rules:
    if not (folder / name).is_file():
        return rules
    with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
        return [(folder, gitignore.patterns(file.read(100_000))), *rules]


def _ignores(rules: Rules, path: Path, *, is_folder: bool) -> bool:
    verdicts = (gitignore.verdict(each, path.relative_to(base).parts, is_folder=is_folder) for base, each in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _inherited(top: Path, within: Path) -> Rules:
    """Those of the repository that the folder is in, unless they ignore the folder itself."""
    above = [folder for folder in (top, *top.parents) if folder.is_relative_to(within)]
    if not (repository := next((folder for folder in above if (folder / ".git").exists()), None)):
        return []
    rules = _with([], repository, ".git/info/exclude")
    for folder in reversed(above[: above.index(repository)]):
        rules = _with(rules, folder.parent)
        if _ignores(rules, folder, is_folder=True):
            return []
    return rules


def entries(
    top: Path, *, leave_out: Path | None = None, within: Path = Path("/"), whole: bool = False
) -> Iterator[Entry]:
    """No repository is looked for above `within`. With `whole`, git's rules are not applied."""

    def visit(folder: Path, rules: Rules) -> Iterator[Entry]:
        rules = [] if whole else _with(rules, folder)
        for path in sorted(folder.iterdir()):
            name, status = str(path.relative_to(top)), path.lstat()
            is_folder = stat.S_ISDIR(status.st_mode)
            if path.name in CLUTTER or _ignores(rules, path, is_folder=is_folder):
                continue
            if stat.S_ISLNK(status.st_mode):
                yield Entry(name, "link", target=os.readlink(path))
            elif stat.S_ISREG(status.st_mode):
                yield Entry(
                    name, "file", status.st_size, bool(status.st_mode & 0o100), functools.partial(io.FileIO, path)
                )
            elif is_folder and path != leave_out and (whole or not (path / "pyvenv.cfg").exists()):
                yield Entry(name, "folder")
                yield from visit(path, rules)

    return visit(top, [] if whole else _inherited(top, within))
