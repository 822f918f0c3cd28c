"""Checks on a DAG that a sandbox reported, beyond its types. Our own runtime passes them; a forged report may not."""

from __future__ import annotations

import re

import msgspec

from dagyard_core import timetables
from dagyard_core.graph import Graph
from dagyard_core.limits import MB
from dagyard_core.spec import DagSpec
from dagyard_sandbox.errors import ProcessError

SPEC_BYTES = 50 * MB
_NUL = re.compile(rb"(?<!\\)(\\\\)*\\u0000")


def check_spec(spec: DagSpec) -> None:
    try:
        Graph(spec)
        timetables.build(spec.schedule)
        if len(encoded := msgspec.json.encode(spec)) > SPEC_BYTES:
            raise ValueError(f"it is over {SPEC_BYTES // MB} MB")
        if b"\\u0000" in encoded and _NUL.search(encoded):
            raise ValueError("it holds a NUL character")
    except Exception as error:
        raise ProcessError(f"described a DAG that cannot be stored ({error})") from None
