"""A project's files on disk: finding its layout, and keeping it in storage."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

from apps.deployments import archives

_AIRFLOW_FOLDERS = ("dags", "plugins", "include")
# The first sign that is found decides.
_SIGNS = [
    (3, "imports airflow.sdk", rb"^\s*(from|import) airflow\.sdk\b"),
    (2, "passes schedule_interval", rb"^[^#\n]*\bschedule_interval['\"]?\s*[=:]"),
    (2, "imports a path that Airflow 3 lacks", rb"^\s*from airflow\.(contrib|utils\.dates|operators\.\w+_operator)\b"),
    (3, "names Airflow 3", rb"^[^#\n]*(apache-airflow(\[.*\])?\s*[=~>]=\s*3\b|apache/airflow:(slim-)?3\.)"),
    (2, "names Airflow 1 or 2", rb"^[^#\n]*(apache-airflow(\[.*\])?\s*[=~]=\s*[12]\b|apache/airflow:(slim-)?[12]\.)"),
    (3, "imports Airflow 3's standard provider", rb"^\s*from airflow\.providers\.standard\b"),
]
_MAY_SHOW_A_SIGN = re.compile(r".*\.py|requirements.*\.txt|pyproject\.toml|Dockerfile|.*compose.*\.ya?ml")


def _walk(root: Path) -> Iterator[Path]:
    """Everything below `root`, in a fixed order, following no link."""
    for folder, folders, files in os.walk(root):
        folders.sort()
        yield from (Path(folder, name) for name in (*folders, *sorted(files)))


def project_root(unpacked: Path) -> Path:
    """Below any folders that only wrap the project, as when people zip the folder itself."""
    while len(inside := list(unpacked.iterdir())) == 1:
        if inside[0].is_symlink() or not inside[0].is_dir() or inside[0].name in _AIRFLOW_FOLDERS:
            break
        unpacked = inside[0]
    return unpacked


def drop_stray_links(root: Path) -> list[str]:
    links = [path for path in _walk(root) if path.is_symlink()]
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


def dags_folder(root: Path) -> str:
    """The shallowest folder named dags, or else the root. One under tests does not count."""
    found = [path.relative_to(root) for path in _walk(root) if path.name.lower() == "dags" and path.is_dir()]
    found = [path for path in found if not any(part in ("test", "tests") or part[0] == "." for part in path.parts)]
    return str(min(found, key=lambda path: len(path.parts), default="."))


def infer_dialect(root: Path) -> tuple[int, str]:
    """The dialect and the reason for it. The files are only searched, never run."""
    seen: dict[int, Path] = {}
    for path in _walk(root):
        if _MAY_SHOW_A_SIGN.fullmatch(path.name) and path.is_file():
            with path.open("rb") as file:
                lines = file.read(1 << 20).removeprefix(b"\xef\xbb\xbf").splitlines()
            lines = [line[:300] for line in lines if b"airflow" in line or b"schedule_interval" in line]
            for rank, (_, _, pattern) in enumerate(_SIGNS):
                if rank not in seen and any(re.match(pattern, line) for line in lines):
                    seen[rank] = path
    if not seen:
        return 2, "Nothing in the files belongs to Airflow 3 alone, and most DAGs are written for Airflow 2."
    dialect, sign, _ = _SIGNS[min(seen)]
    return dialect, f"{seen[min(seen)].relative_to(root)} {sign}."


def digest(root: Path) -> str:
    whole = hashlib.sha256()
    for path in _walk(root):
        if path.is_symlink():
            content = f"link {os.readlink(path)}"
        elif path.is_dir():
            content = "folder"
        else:
            with path.open("rb") as file:
                content = f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        whole.update(os.fsencode(f"{path.relative_to(root)}\0{content}\0"))
    return whole.hexdigest()


def store(root: Path, name: str) -> str:
    with tempfile.TemporaryFile(dir=settings.DATA.root) as packed:
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as archive:
            for path in _walk(root):
                archive.add(path, str(path.relative_to(root)), recursive=False)
        return default_storage.save(name, File(packed))


def scratch() -> tempfile.TemporaryDirectory[str]:
    settings.DATA.trees.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=".", dir=settings.DATA.trees)


def fetch(archive: str, tree_digest: str) -> Path:
    """The tree, unpacked on this machine."""
    tree: Path = settings.DATA.trees / tree_digest
    if not tree.exists():
        with scratch() as folder, default_storage.open(archive) as file:
            draft = Path(folder, "tree")
            draft.mkdir()
            archives.unpack(file, archive, draft)
            keep(draft, tree_digest)
    return tree


def read_text(archive: str, tree_digest: str, name: str, limit: int) -> str | None:
    """The start of one of a tree's files. The name may have come from a sandbox, so it is not trusted."""
    tree = fetch(archive, tree_digest).resolve()
    if not (path := (tree / name).resolve()).is_relative_to(tree) or not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(limit)


def keep(root: Path, tree_digest: str) -> None:
    """Move an unpacked tree to where `fetch` looks."""
    stamp = 1_700_000_000
    for path in (root, *_walk(root)):
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o755)
        # The same on every machine, since a working copy tells a deployed file from a written one by its time.
        os.utime(path, (stamp, stamp), follow_symlinks=False)
    try:
        root.rename(settings.DATA.trees / tree_digest)
    except OSError:
        if not (settings.DATA.trees / tree_digest).exists():
            raise
        shutil.rmtree(root)
