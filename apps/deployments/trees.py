"""Keeping a project's files in storage, and unpacked on this machine."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage

from apps.deployments import archives
from apps.deployments.layout import settle, walk
from dagyard_core.zipped import zipped_modules


def store(root: Path, name: str) -> str:
    with tempfile.TemporaryFile(dir=settings.DATA.root) as packed:
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as archive:
            for path in walk(root):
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


def read(archive: str, tree_digest: str, name: str, limit: int) -> bytes | None:
    """The start of one of a tree's files, or of a module in a zip there. The name is not trusted."""
    tree = fetch(archive, tree_digest).resolve()
    if not (path := Path(os.path.realpath(tree / name))).is_relative_to(tree):
        return None
    if os.path.isfile(path):
        with path.open("rb") as file:
            return file.read(limit)
    return dict(zipped_modules(path.parent, limit, only=path.name)).get(path.name)


def keep(root: Path, tree_digest: str) -> None:
    """Move an unpacked tree to where `fetch` looks."""
    settle(root)
    try:
        root.rename(settings.DATA.trees / tree_digest)
    except OSError:
        if not (settings.DATA.trees / tree_digest).exists():
            raise
        shutil.rmtree(root)
