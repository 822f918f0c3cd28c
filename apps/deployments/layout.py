"""Finding the way around a project's files. Nothing here needs Django."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dagyard.errors import InvalidError

Change = Literal["added", "removed", "changed"]
LINK = "//"
_AIRFLOW_FOLDERS = ("dags", "plugins", "include")
# The first sign that is found decides.
_SIGNS = [
    (3, "imports airflow.sdk", rb"^\s*(from|import) airflow\.sdk\b"),
    (2, "passes schedule_interval", rb"^[^#\n]*\bschedule_interval['\"]?\s*[=:]"),
    (2, "imports a path that Airflow 3 lacks", rb"^\s*from airflow\.(contrib|utils\.dates|operators\.\w+_operator)\b"),
    (3, "names Airflow 3", rb"^[^#\n]*(apache-airflow(\[.*\])?\s*[=~>]=\s*3\b|airflow:(slim-)?3\.|io/runtime:3\.)"),
    (
        2,
        "names Airflow 1 or 2",
        rb"^[^#\n]*(apache-airflow(\[.*\])?\s*[=~]=\s*[12]\b|airflow:(slim-)?[12]\.|astro-runtime:)",
    ),
    (3, "imports Airflow 3's standard provider", rb"^\s*from airflow\.providers\.standard\b"),
]
_MAY_SHOW_A_SIGN = re.compile(r".*\.py|requirements.*\.txt|pyproject\.toml|Dockerfile|.*compose.*\.ya?ml")


def walk(root: Path) -> Iterator[Path]:
    """Everything below `root`, in a fixed order, following no link."""
    for folder, folders, files in os.walk(root):
        folders.sort()
        yield from (Path(folder, name) for name in (*folders, *sorted(files)))


def project_root(unpacked: Path) -> Path:
    """Below any folders that only wrap the project, as when people zip the folder itself."""
    while len(inside := list(unpacked.iterdir())) == 1:
        if inside[0].is_symlink() or not inside[0].is_dir() or inside[0].name in _AIRFLOW_FOLDERS:
            break
        if (inside[0] / "__init__.py").exists():  # Its modules import it by its name.
            break
        unpacked = inside[0]
    return unpacked


def drop_stray_links(root: Path) -> list[str]:
    links = [path for path in walk(root) if path.is_symlink()]
    stray = [link for link in links if not _stays_inside(link, root)]
    for link in stray:
        link.unlink()
    return [f"The link {link.relative_to(root)} was skipped: it leads outside the project." for link in stray]


def _stays_inside(link: Path, root: Path) -> bool:
    # The tree is mounted under other names, so a link that leaves it and comes back by name is no good either.
    target = os.readlink(link)
    by_name = os.path.normpath(link.parent.relative_to(root) / target)
    leaves = os.path.isabs(target) or by_name.split("/")[0] == ".."
    return not leaves and Path(os.path.realpath(link)).is_relative_to(os.path.realpath(root))


def dags_folders(root: Path) -> list[str]:
    """Those named dags, the shallowest first. One under tests does not count."""
    found = [path.relative_to(root) for path in walk(root) if path.name.lower() == "dags" and path.is_dir()]
    found = [path for path in found if not any(part in ("test", "tests") or part[0] == "." for part in path.parts)]
    return [str(path) for path in sorted(found, key=lambda path: len(path.parts))]


def dags_folder(root: Path, chosen: str = "") -> str:
    if chosen and not os.path.isdir(root / chosen):
        raise InvalidError(
            f"The project's settings name {chosen}/ as its DAG folder, and the files have no such folder."
        )
    return chosen or next(iter(dags_folders(root)), ".")


def infer_dialect(root: Path) -> tuple[int, str]:
    """The dialect and the reason for it. The files are only searched, never run."""
    seen: dict[int, Path] = {}
    for path in walk(root):
        if _MAY_SHOW_A_SIGN.fullmatch(path.name) and path.is_file():
            with path.open("rb") as file:
                lines = file.read(1 << 20).removeprefix(b"\xef\xbb\xbf").splitlines()
            lines = [
                line[:300]
                for line in lines
                if b"airflow" in line or b"schedule_interval" in line or b"runtime:" in line
            ]
            for rank, (_, _, pattern) in enumerate(_SIGNS):
                if rank not in seen and any(re.match(pattern, line) for line in lines):
                    seen[rank] = path
    if not seen:
        return 2, "Nothing in the files belongs to Airflow 3 alone, and most DAGs are written for Airflow 2."
    dialect, sign, _ = _SIGNS[min(seen)]
    return dialect, f"{seen[min(seen)].relative_to(root)} {sign}."


def _manifest(root: Path) -> dict[str, str]:
    found = {}
    for path in walk(root):
        if path.is_symlink():
            content = f"link {os.readlink(path)}"
        elif path.is_dir():
            content = "folder"
        else:
            with open(path, "rb", buffering=0) as file:
                content = f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        found[str(path)[len(str(root)) + 1 :]] = content
    return found


def digest(root: Path) -> str:
    return hashlib.sha256(
        os.fsencode("".join(f"{name}\0{content}\0" for name, content in _manifest(root).items()))
    ).hexdigest()


def changes(old: Path, new: Path) -> dict[str, Change]:
    """By path. That of a folder ends in a slash, and that of a link in LINK."""
    before, after = (
        {
            name + {"link": LINK, "folder": "/"}.get(content.split()[0], ""): content
            for name, content in _manifest(root).items()
        }
        for root in (old, new)
    )
    return {
        name: "added" if name not in before else "removed" if name not in after else "changed"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    }


def settle(root: Path) -> None:
    """Make a tree fit to be mounted in a sandbox."""
    stamp = 1_700_000_000
    for path in (root, *walk(root)):
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o755)
        # The same on every machine, since a working copy tells a deployed file from a written one by its time.
        os.utime(path, (stamp, stamp), follow_symlinks=False)
