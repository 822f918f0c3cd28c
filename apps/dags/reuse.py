"""Which of the active deployment's parse results still hold for a new one, so that a small change is live quickly."""

from __future__ import annotations

import os
from collections.abc import Collection
from pathlib import PurePosixPath

import msgspec

from apps.dags.models import DagVersion
from apps.dags.reports import FileReport
from apps.deployments.layout import LINK
from apps.deployments.models import Deployment
from dagyard.embedded import toolchain
from dagyard_core.wire import Footprint, Parsed

# Others, such as Parquet or JSON, may be read inside a package's C code, where no footprint shows it.
_READ_BY_PYTHON = frozenset({
    ".cfg", ".conf", ".hql", ".html", ".ini", ".ipynb", ".j2", ".jinja", ".lock", ".md", ".py", ".rst", ".sh", ".sql",
    ".toml", ".yaml", ".yml",
})  # fmt: skip


def ingredients(deployment: Deployment) -> str:
    settings = (deployment.environment_id, deployment.dialect, deployment.dags_folder, deployment.config_file)
    return repr((toolchain.locate().library.name, *settings))


def _reaches_every_file(change: str, new: Deployment) -> bool:
    plugins, suffix = os.path.join(os.path.dirname(new.dags_folder), "plugins/"), PurePosixPath(change).suffix
    if change == new.config_file or change.startswith(plugins) or change.endswith(LINK):
        return True
    is_importable = suffix in (".zip", ".so", ".pyc", ".egg", ".whl")
    return is_importable or (bool(new.environment_id) and suffix not in _READ_BY_PYTHON and not change.endswith("/"))


def is_touched(footprint: Footprint, changes: Collection[str]) -> bool:
    for change in map(PurePosixPath, changes):
        module = change.parent.name if change.stem == "__init__" else change.stem
        if change.suffix in ("", ".py") and module in footprint.modules:
            return True
        if any(f"{path}/".startswith(f"{change}/") for path in footprint.paths):
            return True
    return False


def reusable(base: Deployment, new: Deployment, changes: Collection[str]) -> dict[str, FileReport]:
    """None of them if no file has changed, since whoever deploys then wants all read again."""
    if not 0 < len(changes) <= 200 or base.built_with != ingredients(new):
        return {}
    if any(_reaches_every_file(change, new) for change in changes):
        return {}
    versions = (
        DagVersion.objects.filter(deployment=base).select_related("dag").only("spec_json", "dag__dag_id", "project_id")
    )
    specs = {version.dag.dag_id: version.spec for version in versions.order_by("pk")}
    reports = {}
    for file in base.files.filter(error="", reparse_at=None, footprint__isnull=False):
        footprint = msgspec.convert(file.footprint, Footprint)
        if not is_touched(footprint, changes) and file.path not in changes and specs.keys() >= set(file.dag_ids):
            dags = tuple(specs[dag_id] for dag_id in file.dag_ids)
            reports[file.path] = FileReport(Parsed(dags, footprint=footprint), file.reads)
    return reports
