"""Large libraries: importing them unwatched, and ahead of need."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

from airflow.providers_manager import ProvidersManager

# Slow to import, and known to be as good after a fork as when freshly imported.
_LARGE = (
    "aiohttp", "airflow.providers", "astro", "boto3", "botocore", "bs4", "cosmos", "docker", "google",
    "googleapiclient", "httpx", "jsonschema", "kubernetes", "lxml", "numpy", "openpyxl", "pandas", "paramiko",
    "psycopg2", "pyarrow", "pydantic", "pymysql", "requests", "scipy", "sklearn", "slack_sdk", "snowflake",
    "sqlalchemy", "urllib3",
)  # fmt: skip
_PREFIXES = tuple(f"{name}." for name in _LARGE)
# What they read as they are imported.
_THEIR_VARIABLES = (
    "AIRFLOW__", "ARROW_", "ASTRO_", "DOCKER_", "GOTO_", "GRPC_", "KUBE", "MKL_", "NPY_", "NUMEXPR_", "OMP_",
    "OPENBLAS_", "PANDAS_", "PROTOCOL_BUFFERS_", "PYDANTIC_", "SKLEARN_", "SQLALCHEMY_",
)  # fmt: skip
_WORTH_IT = 30  # Modules.


def is_large(name: str) -> bool:
    return f"{name}.".startswith(_PREFIXES)


def _theirs(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(_THEIR_VARIABLES)}


class Mark:
    """Where a process stood, to tell what it has imported since."""

    def __init__(self) -> None:
        self._count = len(sys.modules)

    def since(self) -> tuple[str, ...]:
        if len(sys.modules) - self._count < _WORTH_IT or _theirs(os.environ) != _at_first:
            return ()
        new = list(sys.modules.items())[self._count :]
        return tuple(name for name, module in new if is_large(name) and _is_installed(module))


def _is_installed(module: object) -> bool:
    return "/site-packages/" in str(getattr(module, "__dict__", {}).get("__file__"))


def preload(modules: list[str]) -> bool:
    """Returns whether the process is still fit to be forked."""
    descriptors = len(os.listdir("/proc/self/fd"))
    for name in filter(is_large, modules):
        with suppress(Exception):  # A file that needs it will get the error.
            importlib.import_module(name)
    with suppress(Exception):
        ProvidersManager()
    return threading.active_count() == 1 and len(os.listdir("/proc/self/fd")) == descriptors


_at_first = _theirs(os.environ)
