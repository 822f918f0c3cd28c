"""Parsing files in a sandbox, each in a process of its own so that one can harm no other. Nothing here needs Django."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from apps.dags.validation import check_spec
from dagyard import config
from dagyard_core.masking import Masker
from dagyard_core.spec import DagSpec
from dagyard_core.wire import ContainerSetup, Discovered, Parsed, Problem
from dagyard_sandbox.errors import ProcessError, ProcessTimeoutError, SandboxError
from dagyard_sandbox.sandbox import Sandbox
from dagyard_sandbox.session import Deaf, Listener, Session

T = TypeVar("T")
_FOOTPRINT_CHARACTERS = 100_000
_CORES = os.cpu_count() or 1


@dataclass
class FileReport:
    parsed: Parsed
    reads: dict[str, int] = field(default_factory=dict)


class Answerer(Listener, Protocol):
    masker: Masker
    reads: dict[str, int]
    has_effects: bool


def _ask(sandbox: Sandbox, op: str, reply: type[T], **body: Any) -> T:
    with Session(Deaf()) as session:
        session.fork(sandbox)
        return session.order(op, reply, config.number("DAGYARD_IMPORT_TIMEOUT"), **body)


def discover(sandbox: Sandbox, paths: Collection[str] = ()) -> Discovered:
    return _ask(sandbox, "discover", Discovered, paths=list(paths))


def check_syntax(sandbox: Sandbox, files: list[str]) -> dict[str, FileReport]:
    """Reports for those that have an error."""
    problems = _ask(sandbox, "check_syntax", dict[str, Problem], files=files)
    return {file: _report(Parsed(problem=problems[file]), Masker(), {}) for file in files if file in problems}


def read_container_files(sandbox: Sandbox, requirements_files: list[str]) -> ContainerSetup:
    try:
        return _ask(sandbox, "read_container_files", ContainerSetup, installed=requirements_files)
    except ProcessError as error:
        return ContainerSetup(not_applied=[f"Reading the container files {error}."])


def parse_all(sandbox: Sandbox, files: list[str], answerer: Callable[[], Answerer]) -> dict[str, FileReport]:
    # Until its libraries are warm, each file of a project with packages keeps a core busy importing them.
    with ThreadPoolExecutor(_CORES + 1 if sandbox.has_packages else max(8, 2 * _CORES)) as pool:
        reports = dict(zip(files, pool.map(lambda file: _parse(sandbox, file, answerer()), files), strict=True))
    if not sandbox.alive:
        raise SandboxError("it ended while the files were being parsed")
    return reports


def _parse(sandbox: Sandbox, file: str, questions: Answerer) -> FileReport:
    questions.masker.add(sandbox.secrets)
    try:
        with Session(questions) as session:
            sandbox.libraries.fork(session)
            parsed = session.order("parse", Parsed, config.number("DAGYARD_IMPORT_TIMEOUT"), file=file)
        sandbox.libraries.note(file, parsed.libraries)
        for spec in parsed.dags:
            check_spec(spec)
    except ProcessError as error:
        parsed = Parsed(
            problem=Problem(f"Importing the file {error}."), volatile=isinstance(error, ProcessTimeoutError)
        )
    return _report(
        replace(parsed, volatile=parsed.volatile or questions.has_effects), questions.masker, questions.reads
    )


def _report(parsed: Parsed, masker: Masker, reads: dict[str, int]) -> FileReport:
    if problem := parsed.problem:
        message, trace = (masker.mask(text).replace("\0", "")[:50_000] for text in (problem.message, problem.trace))
        parsed = replace(parsed, dags=(), problem=Problem(message or "The import failed.", problem.line, trace))
    if (footprint := parsed.footprint) and sum(map(len, footprint.paths + footprint.modules)) > _FOOTPRINT_CHARACTERS:
        parsed = replace(parsed, footprint=None)
    return FileReport(parsed, reads)


def settle_claims(
    reports: dict[str, FileReport], homes: dict[str, str], untouched: dict[str, str], problems: dict[str, Problem]
) -> dict[str, tuple[str, DagSpec]]:
    """Each dag_id's file and definition. Of two files that claim one, the one that already had it keeps it."""
    claims: dict[str, dict[str, DagSpec]] = defaultdict(dict)
    for path, report in sorted(reports.items()):
        for spec in report.parsed.dags:
            claims[spec.dag_id][path] = spec
    found = {}
    for dag_id, specs in claims.items():
        owner = untouched.get(dag_id) or (homes[dag_id] if homes.get(dag_id) in specs else next(iter(specs)))
        for path, spec in specs.items():
            if path == owner:
                found[dag_id] = path, spec
            else:
                message = f"The DAG {dag_id!r} is defined in both {owner} and {path}. The one in {owner} is used."
                problems[path] = Problem(message, reports[path].parsed.lines.get(dag_id))
    return found
