"""How much memory a task asks for, in any of the ways that Airflow's executors read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dagyard_core.limits import MB

_QUANTITY = re.compile(r"([0-9]*\.?[0-9]+) ?(?:([KMGT])(i?))?B?", re.IGNORECASE)


def _asked(task: Any) -> Iterator[Any]:
    config = task.executor_config if isinstance(task.executor_config, dict) else {}
    yield config.get("memory")
    with suppress(AttributeError, KeyError):
        yield from map(config["KubernetesExecutor"].get, ("limit_memory", "request_memory"))
    with suppress(AttributeError, LookupError, TypeError):
        resources = config["pod_override"].spec.containers[0].resources
        yield from ((each or {}).get("memory") for each in (resources.limits, resources.requests))
    with suppress(KeyError, TypeError):
        yield f"{task.resources['ram']}Mi"


def megabytes(task: Any) -> int:
    found = filter(None, (_QUANTITY.fullmatch(str(each).strip()) for each in _asked(task) if each))
    sizes = (float(each[1]) * (1024 if each[3] else 1000) ** " KMGT".index((each[2] or " ").upper()) for each in found)
    return int(min(max(sizes, default=0) / MB, 2**30))
