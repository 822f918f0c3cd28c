"""Running a function's source in another Python. The Docker provider sends the same script to its container."""

from __future__ import annotations

import ast
import fcntl
import hashlib
import inspect
import os
import shutil
import site
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowException
from airflow.hooks.subprocess import SubprocessHook
from airflow.utils.helpers import as_list

# Its arguments are the files of the call's arguments, its result and its string_args.
_SCRIPT = """\
from __future__ import annotations
import logging, os, sys
import {pickling_library} as _pickle
logging.basicConfig(level=logging.INFO, format="[%(asctime)s] %(levelname)s - %(message)s")
if os.path.isfile(sys.argv[3]):
    with open(sys.argv[3]) as _file:
        virtualenv_string_args = _file.read().splitlines()
{python_callable_source}
_call = {{"args": [], "kwargs": {{}}}}
if os.path.getsize(sys.argv[1]):
    with open(sys.argv[1], "rb") as _file:
        _call = _pickle.load(_file)
_result = {python_callable}(*_call["args"], **_call["kwargs"])
with open(sys.argv[2], "wb") as _file:
    if _result is not None:
        _pickle.dump(_result, _file, 4)
"""
_AIRFLOW_ITSELF = "apache-airflow\napache-airflow-core\napache-airflow-task-sdk\napache-airflow-providers-standard\n"


def remove_task_decorator(python_source: str, task_decorator_name: str = "") -> str:
    """Those that make it a task, which mean nothing where the source goes."""
    (definition,) = ast.parse(python_source).body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    return ast.unparse(definition)


def source_of(function: Callable[..., Any]) -> str:
    source = inspect.getsource(function)
    if not source[0].isspace():
        return remove_task_decorator(source)
    # Not by dedenting, which would change its strings, and fails on a comment or a string at the margin.
    (block,) = ast.parse(f"if True:\n{source}").body
    assert isinstance(block, ast.If)
    return remove_task_decorator(ast.unparse(block.body[0]))


def write_python_script(jinja_context: Mapping[str, Any], filename: Any, **_: Any) -> None:
    Path(filename).write_text(_SCRIPT.format(**jinja_context))


def _interpreter(version: Any) -> str:
    wanted = ".".join(str(version or "3").split(".")[:2])
    if wanted in ("3", "{}.{}".format(*sys.version_info)):
        return f"{sys.base_prefix}/bin/python"
    if not os.path.exists(other := f"{sys.base_prefix}{wanted}/bin/python"):
        raise AirflowException(
            f"The task asks for Python {version}. Dagyard has 3.10 to 3.13, each where it finds it written out in the "
            'code, as in python_version="3.11".'
        )
    return other


def _uv(*arguments: Any) -> None:
    settings = {"UV_SYSTEM_CERTS": "1", "UV_LINK_MODE": "copy", "UV_PYTHON_DOWNLOADS": "never"}
    code, last_line = SubprocessHook().run_command(["uv", *map(str, arguments)], settings | os.environ, cwd=os.getcwd())
    if code:
        raise AirflowException(f"The virtual environment could not be made: {last_line.strip()}")


def prepare_virtualenv(
    venv_directory: Any,
    python_bin: str,
    system_site_packages: bool,
    requirements: Sequence[str] | None = None,
    pip_install_options: Sequence[str] | None = None,
    index_urls: Sequence[str] | None = None,
) -> str:
    """Returns its Python."""
    home = Path(venv_directory)
    _uv(
        "venv",
        "--quiet",
        "--allow-existing",
        "--python",
        python_bin,
        *["--system-site-packages"] * system_site_packages,
        home,
    )
    (packages,) = home.glob("lib/python*/site-packages")
    if system_site_packages and packages.parent.name == Path(own := site.getsitepackages()[0]).parent.name:
        (packages / "project.pth").write_text(f"import site; site.addsitedir({own!r})\n")
    if requirements:
        (home / "requirements.txt").write_text("\n".join(requirements))
        (home / "excludes.txt").write_text(_AIRFLOW_ITSELF)
        indexes = [f"--{'extra-' * bool(place)}index-url={url}" for place, url in enumerate(as_list(index_urls))]
        options = ["--compile-bytecode", "--excludes", home / "excludes.txt", *indexes, *(pip_install_options or ())]
        _uv("pip", "install", "--python", home, *options, "-r", home / "requirements.txt")
    return str(home / "bin/python")


def cached_virtualenv(cache: Any, version: Any, **recipe: Any) -> str:
    """Kept on the project's disk, for every task that asks for the same one."""
    python = _interpreter(version)
    identity = repr((python, sys.version_info[:2], sys.prefix, recipe)).encode()
    home = Path(cache or Path.home() / ".cache/venvs", hashlib.sha256(identity).hexdigest()[:16])
    home.parent.mkdir(parents=True, exist_ok=True)
    with home.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (home / "complete").exists():
            print("Using the virtual environment that an earlier task made.")
        else:
            shutil.rmtree(home, ignore_errors=True)
            prepare_virtualenv(home, python, **recipe)
            (home / "complete").touch()
    return str(home / "bin/python")
