from __future__ import annotations

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from apps.dags import reports
from apps.deployments import archives, folders, layout
from apps.deployments.mentions import mentions
from apps.environments import variables, workshop
from apps.environments.recipe import Choices, Locked, Recipe, Survey, survey
from dagyard import config
from dagyard.check.advice import differences_in
from dagyard.embedded import toolchain
from dagyard.embedded.probe import probe_sandbox
from dagyard.errors import InvalidError, StartError
from dagyard_core.masking import Masker
from dagyard_core.wire import Problem
from dagyard_sandbox.errors import ProcessError, RefusedError, SandboxError
from dagyard_sandbox.jail import Toolchain
from dagyard_sandbox.sandbox import Sandbox, Workspace

Json = dict[str, Any]
_ENVIRONMENTS_KEPT = 10


@dataclass
class _EmptyProject:
    """Answers as a project would that has no Variable, Connection or run yet."""

    masker: Masker = field(default_factory=Masker)
    reads: dict[str, int] = field(default_factory=dict)
    has_effects: bool = False
    _set: dict[str, str] = field(default_factory=dict)

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        asked = json.loads(bytes(body))
        match op:
            case "variable_get" | "connection_get":
                self.reads[f"{op.removesuffix('_get')}:{asked['key']}"] = 0
                return self._set.get(asked["key"]) if op == "variable_get" else None
            case "variable_set":
                self._set[asked["key"]] = asked["value"]
            case "find":
                return 0 if asked["query"].get("count") else []
            case "task_ids" | "asset_events":
                return []
            case _ if op not in ("mask", "variable_delete"):
                raise RefusedError("A check has no server to ask.")
        return None

    def hear(self, output: bytes) -> None:
        pass


def _install(shop: workshop.Workshop, recipe: Recipe) -> tuple[Locked, Toolchain]:
    remembered = shop.home / f"{recipe.digest}.json"
    locked = msgspec.json.decode(remembered.read_bytes(), type=Locked) if remembered.exists() else shop.resolve(recipe)
    tools = shop.install(locked)
    if tools.packages:
        remembered.write_bytes(msgspec.json.encode(locked))
        (shop.home / f"{locked.digest}.used").touch()
        for used in sorted(shop.home.glob("*.used"), key=lambda path: -path.stat().st_mtime)[_ENVIRONMENTS_KEPT:]:
            shutil.rmtree(used.with_suffix(""), ignore_errors=True)
            used.unlink(missing_ok=True)
    return locked, tools


def _build(
    shop: workshop.Workshop, errors: list[Json], dags_folder: str, dialect: int
) -> tuple[Survey, Locked, Toolchain]:
    """If the requirements cannot be installed that is an error, but the files are still tried with what they import."""
    found, facts = None, (layout.digest(shop.tree), dags_folder, dialect)
    try:
        found = survey(shop.tree, *facts, shop.choices)
        return found, *_install(shop, found.recipe)
    except InvalidError as error:
        errors.append({"file": found.files[0] if found and found.files else "", "line": None, "message": str(error)})
    found = survey(shop.tree, *facts, shop.choices, with_files=False)
    try:
        return found, *_install(shop, found.recipe)
    except workshop.BuildError:
        return found, Locked(), toolchain.locate()


def check(folder: Path, dialect: int | None, choices: Choices, *, offline: bool) -> Json:
    choices.check()
    egress = None if probe_sandbox(toolchain.ensure(), config.egress()) else config.egress()
    (home := config.cache_folder() / "check").mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as scratch:
        (unpacked := Path(scratch, "tree")).mkdir()
        warnings = archives.write(folders.entries(folder, leave_out=home), unpacked)
        root = layout.project_root(unpacked)
        warnings += layout.drop_stray_links(root)
        layout.settle(root)
        dags_folder = layout.dags_folder(root)
        dialect, reason = (dialect, "It was given with --airflow.") if dialect else layout.infer_dialect(root)
        errors: list[Json] = []
        shop = workshop.Workshop(home, root, choices, egress, sys.stderr.write)
        found, locked, tools = _build(shop, errors, dags_folder, dialect)
        environment = workshop.certificate_variables("") | variables.of_deployment(
            dags_folder, dialect, found.config_file, ""
        )
        try:
            sandbox = Sandbox(
                tools, Workspace(root, Path(scratch, "disk"), "1"), environment, None if offline else egress
            )
            try:
                setup = reports.read_container_files(sandbox, found.files)
                parsed = reports.parse_all(sandbox, reports.discover(sandbox).files, _EmptyProject)
            finally:
                sandbox.close()
        except (SandboxError, ProcessError) as error:
            raise StartError(f"The sandbox failed: {error}.") from None
        differences, inside = list(differences_in(root, setup.services)), root.relative_to(unpacked)
        named = {*mentions(root), *(read.partition(":")[::2] for report in parsed.values() for read in report.reads)}

    problems: dict[str, Problem] = {path: each.parsed.problem for path, each in parsed.items() if each.parsed.problem}
    dags = reports.settle_claims(parsed, {}, {}, problems)
    errors += [{"file": path, "line": each.line, "message": each.message} for path, each in sorted(problems.items())]

    def placed(entry: Json) -> Json:
        return entry | {"file": entry["file"] and str(inside / entry["file"])}

    return {
        "dags": [
            placed({"dag_id": dag_id, "file": path, "tasks": {task.task_id: task.downstream for task in spec.tasks}})
            for dag_id, (path, spec) in dags.items()
        ],
        "errors": list(map(placed, errors)),
        "files": [str(inside / path) for path in parsed],
        "airflow_version": str(dialect),
        "airflow_version_reason": reason,
        "python": locked.python,
        "packages": locked.versions(),
        "packages_added": found.added,
        "variables": sorted(name for kind, name in named if kind == "variable"),
        "connections": sorted(name for kind, name in named if kind == "connection"),
        "environment": sorted(name for kind, name in named if kind == "environment"),
        "differences": [placed(note._asdict()) for note in differences],
        "warnings": [*warnings, *found.notes, *sorted({text for _, spec in dags.values() for text in spec.warnings})],
        "ignored_settings": found.ignored_settings,
        "container_setup": {
            "python": setup.python and setup.python[0],
            "packages": list(setup.packages),
            "programs": list(setup.programs),
            "environment": list(setup.environment),
        },
    }
