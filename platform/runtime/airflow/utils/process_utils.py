"""Small services of the operating system."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from getpass import getuser
from socket import gethostname as get_hostname
from tempfile import TemporaryDirectory
from typing import Any

from airflow.hooks.subprocess import SubprocessHook

__all__ = ["TemporaryDirectory", "execute_in_subprocess", "get_hostname", "getuser", "mkdirs", "patch_environ"]


def execute_in_subprocess(cmd: list[str], cwd: str | None = None, env: dict[str, str] | None = None) -> None:
    if code := SubprocessHook().run_command(cmd, env, cwd=cwd or os.getcwd()).exit_code:
        raise subprocess.CalledProcessError(code, cmd)


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in new_env_variables if name in os.environ}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name in new_env_variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def mkdirs(path: Any, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)
