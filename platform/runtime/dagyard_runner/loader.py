"""Finding a project's DAG files and importing one."""

from __future__ import annotations

import codecs
import hashlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from airflow import settings
from airflow.configuration import conf
from airflow.exceptions import AirflowClusterPolicySkipDag
from airflow.models.dag import DAG, registered_dags
from dagyard_core import sandbox_paths, wire
from dagyard_runner.libraries import Mark
from dagyard_runner.text import printable
from dagyard_runner.watch import Watch

_OURS = str(Path(__file__).parent.parent)
_POLICIES = "airflow_local_settings"
_NOT_IN_A_NAME = re.compile(r"\W")
_ZIPPED_BYTES = 100_000_000
_Ignore = Callable[[Path], bool]


def search_path() -> list[str]:
    beside = os.path.dirname(settings.PLUGINS_FOLDER)
    return list(
        dict.fromkeys([settings.DAGS_FOLDER, f"{beside}/config", settings.PLUGINS_FOLDER, beside, sandbox_paths.HOME])
    )


def _ignore_file(folder: Path) -> _Ignore:
    lines = (folder / ".airflowignore").read_text("utf-8-sig", errors="replace").splitlines()
    patterns = [pattern for line in lines if (pattern := re.sub(r"\s*#.*", "", line).strip())]
    if conf.obeyed("core", "dag_ignore_file_syntax") == "glob":
        from pathspec import GitIgnoreSpec

        globs = GitIgnoreSpec([])
        for pattern in patterns:
            with suppress(ValueError, re.error):  # As in git, where it matches nothing.
                globs += GitIgnoreSpec.from_lines([pattern])
        return lambda path: globs.match_file(f"{path.relative_to(folder)}{'/' if path.is_dir() else ''}")
    expressions = []
    for pattern in patterns:
        try:
            expressions.append(re.compile(pattern))
        except re.error:
            continue  # As in Airflow, where a glob in a file of regular expressions ignores nothing.
    return lambda path: any(each.search(str(path.relative_to(folder))) for each in expressions)


def discover() -> list[str]:
    """The deployed files that may define a DAG: as in Airflow, those that mention both "airflow" and "dag"."""
    found: list[str] = []
    takes_all = not conf.obeyed("core", "dag_discovery_safe_mode")

    def consider(path: Path, text: bytes) -> None:
        text = text.lower().replace(b"\0", b"")  # So that UTF-16 gets its error.
        if takes_all or (b"airflow" in text and (b"dag" in text or b"asset" in text)):
            found.append(str(path.relative_to(sandbox_paths.SOURCE)))

    def visit(folder: Path, ignores: list[_Ignore]) -> None:
        if (folder / ".airflowignore").is_file():
            ignores = [*ignores, _ignore_file(folder)]
        for path in sorted(folder.iterdir()):
            if any(ignore(path) for ignore in ignores):
                continue
            if path.is_dir():
                real = path.resolve()
                if not path.is_symlink() or not (real.is_relative_to(top) or top.is_relative_to(real) or real in seen):
                    seen.add(real)
                    visit(path, ignores)
            elif path.suffix == ".py" and path.is_file():
                consider(path, path.read_bytes())
            elif path.suffix.lower() == ".zip":
                from dagyard_core.zipped import zipped_modules

                for name, text in zipped_modules(path, _ZIPPED_BYTES):
                    if "/" not in name:
                        consider(path / name, text)

    top = Path(sandbox_paths.SOURCE, os.path.relpath(settings.DAGS_FOLDER, sandbox_paths.HOME))
    seen: set[Path] = set()
    visit(top, [])
    return found


def import_file(path: str) -> ModuleType:
    """Under a name of its own, so that a/etl.py and b/etl.py stay apart."""
    if (folder := os.path.dirname(path)).lower().endswith(".zip") and os.path.isfile(folder):
        sys.path.insert(0, folder)  # As in Airflow, under its plain name.
        sys.modules.pop(Path(path).stem, None)
        return importlib.import_module(Path(path).stem)
    stem = _NOT_IN_A_NAME.sub("_", Path(path).stem)
    name = f"unusual_prefix_{hashlib.sha1(os.fsencode(path), usedforsecurity=False).hexdigest()}_{stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass
class File:
    path: str
    watch: Watch
    dags: dict[str, DAG] = field(default_factory=dict)
    problem: wire.Problem | None = None
    libraries: tuple[str, ...] = ()


def _apply(policies: ModuleType | None, name: str, subject: object) -> None:
    if policy := getattr(policies, name, None):
        policy(subject)


def _dags_of(module: ModuleType) -> dict[str, DAG]:
    dags: dict[str, DAG] = {}
    for dag in (*registered_dags, *(each for each in vars(module).values() if isinstance(each, DAG))):
        if dag.tasks or dag.dag_id not in dags:  # Of two with one id, the later counts.
            dags[dag.dag_id] = dag
    return dags


def _settle(file: File, policies: ModuleType | None) -> None:
    for dag in list(file.dags.values()):
        dag.fileloc = file.path
        try:
            _apply(policies, "dag_policy", dag)
        except AirflowClusterPolicySkipDag:
            del file.dags[dag.dag_id]
        for task in dag.tasks:
            _apply(policies, "task_policy", task)
            task.normalize()


def load(relative: str, *, watch_clock: bool = False) -> File:
    file = File(f"{sandbox_paths.HOME}/{relative}", Watch(clock=watch_clock))
    mark = Mark()
    try:
        with file.watch:
            policies = importlib.import_module(_POLICIES) if importlib.util.find_spec(_POLICIES) else None
            module = import_file(file.path)
            file.dags = _dags_of(module)
            _settle(file, policies)
    except BaseException as error:
        return File(file.path, file.watch, problem=problem(error, file.path), libraries=mark.since())
    file.libraries = mark.since()
    return file


def check_syntax(files: list[str]) -> dict[str, wire.Problem]:
    problems = {}
    for name in files:
        try:
            compile(
                Path(sandbox_paths.SOURCE, name).read_bytes(), f"{sandbox_paths.HOME}/{name}", "exec", dont_inherit=True
            )
        except (SyntaxError, ValueError) as error:
            problems[name] = problem(error, f"{sandbox_paths.HOME}/{name}")
    return problems


def _how_to_add(module: str) -> str:
    if module.startswith("airflow.") and not module.startswith("airflow.providers"):
        return ". Dagyard's airflow package has no such module."
    if "." not in module and module.isidentifier():
        for path in (
            each
            for depth in ("*", "*/*")
            for end in ("/", ".py")
            for each in Path(sandbox_paths.SOURCE).glob(f"{depth}/{module}{end}")
        ):
            folder = path.parent.relative_to(sandbox_paths.SOURCE)
            place = f"{sandbox_paths.HOME}/{folder}"
            return f". If it is the one in {folder}, set the environment variable PYTHONPATH to {place}."
    return ". If a package provides it, add that package to the project's requirements.txt and deploy again."


def summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return printable(f"The code exited: sys.exit({error.code!r})")
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    if isinstance(error, ModuleNotFoundError):
        text += _how_to_add(error.name or "")
    return printable(f"{type(error).__name__}: {text}" if text else type(error).__name__, 2000)


def trace(error: BaseException) -> str:
    """The traceback, from the first frame that is the project's."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if not frame.filename.startswith("<frozen importlib")]
    while frames and frames[0].filename.startswith(_OURS):
        del frames[0]
    report.stack = traceback.StackSummary.from_list(frames)
    return "".join(report.format())


def problem(error: BaseException, path: str, line: int | None = None) -> wire.Problem:
    """Names the last line of `path` that led to the error, and the place in another of the project's files if any."""
    places = [(frame.f_code.co_filename, number) for frame, number in traceback.walk_tb(error.__traceback__)]
    message = summary(error)
    if isinstance(error, SyntaxError):
        places.append((error.filename or path, error.lineno or 1))
        if _is_utf16(error.filename or path):
            message = "The file is saved as UTF-16, which Python cannot read. Save it as UTF-8."
    theirs = [place for place in places if place[0].startswith(sandbox_paths.HOME)]
    if theirs and theirs[-1][0] != path:
        message += f" (in {os.path.relpath(theirs[-1][0], sandbox_paths.HOME)}, line {theirs[-1][1]})"
    line = next((number for name, number in reversed(theirs) if name == path), line)
    return wire.Problem(printable(message), line, printable(trace(error)))


def _is_utf16(path: str) -> bool:
    return os.path.isfile(path) and Path(path).read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
