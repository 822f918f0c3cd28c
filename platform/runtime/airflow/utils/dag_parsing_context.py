from __future__ import annotations

from typing import NamedTuple


class AirflowParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


def get_parsing_context() -> AirflowParsingContext:
    """One import serves all the tasks of a run, and is compared with the whole file's, so it singles out none."""
    return AirflowParsingContext()
