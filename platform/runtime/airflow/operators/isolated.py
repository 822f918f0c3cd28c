"""Calling a function in another Python: an existing one, or a new virtual environment."""

from __future__ import annotations

import ast
import fcntl
import hashlib
import inspect
import os
import pickle
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Collection, Container, Mapping
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowException, AirflowSkipException
from airflow.hooks.subprocess import SubprocessHook
from airflow.operators.python import BranchPythonOperator, PythonOperator
from airflow.templates import DATE_FORMATS

_SCRIPT = """\
from __future__ import annotations
import pickle, sys
virtualenv_string_args = sys.argv[3:]
{source}
with open(sys.argv[1], "rb") as _file:
    _args, _kwargs = pickle.load(_file)
_result = {name}(*_args, **_kwargs)
with open(sys.argv[2], "wb") as _file:
    pickle.dump(_result, _file, 4)
"""
# The parts of the context that any Python can unpickle, and those that need pendulum.
_PLAIN_KEYS = {*DATE_FORMATS, "run_id", "task_instance_key_str", "templates_dict", "test_mode", "params"}
_DATE_KEYS = {"logical_date", "execution_date", "data_interval_start", "data_interval_end"}


def is_venv_installed() -> bool:
    return True


class _IsolatedPythonOperator(PythonOperator):
    def __init__(
        self,
        *,
        string_args: Collection[str] | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: dict[str, str] | None = None,
        inherit_env: bool = True,
        expect_airflow: bool = True,
        serializer: str | None = None,
        use_dill: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not inspect.isfunction(self.python_callable) or self.python_callable.__name__ == "<lambda>":
            raise AirflowException(f"{self.task_id} needs a function made with def, since its source is what is run.")
        self.string_args, self.env_vars, self.inherit_env = string_args or [], env_vars or {}, inherit_env
        self.skip_on_exit_code = skip_on_exit_code if isinstance(skip_on_exit_code, Container) else [skip_on_exit_code]

    @property
    def has_pendulum(self) -> bool:
        raise NotImplementedError

    def interpreter(self) -> str:
        raise NotImplementedError

    def determine_kwargs(self, context: Any) -> Mapping[str, Any]:
        allowed = {*self.op_kwargs, *_PLAIN_KEYS, *(_DATE_KEYS if self.has_pendulum else ())}
        found = {name: value for name, value in super().determine_kwargs(context).items() if name in allowed}
        return found | ({"params": dict(found["params"])} if "params" in found else {})

    def execute_callable(self) -> Any:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(self.python_callable))).body
        assert isinstance(definition, ast.FunctionDef)
        definition.decorator_list = []
        with tempfile.TemporaryDirectory(prefix="venv-call") as folder:
            script, given, result = (Path(folder, name) for name in ("script.py", "given", "result"))
            script.write_text(_SCRIPT.format(source=ast.unparse(definition), name=definition.name))
            given.write_bytes(pickle.dumps((list(self.op_args), dict(self.op_kwargs)), 4))
            command = [self.interpreter(), "-u", *map(str, (script, given, result, *self.string_args))]
            environment = (dict(os.environ) if self.inherit_env else {}) | self.env_vars
            code, last_line = SubprocessHook().run_command(command, environment, cwd=os.getcwd())
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function exited with code {code}.")
            if code:
                raise AirflowException(f"The function exited with code {code}: {last_line}")
            return pickle.loads(result.read_bytes()) if result.exists() else None


class ExternalPythonOperator(_IsolatedPythonOperator):
    template_fields: Collection[str] = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: Any, expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.python, self.expect_pendulum = python, expect_pendulum

    @property
    def has_pendulum(self) -> bool:
        return self.expect_pendulum or str(self.python) == sys.executable

    def interpreter(self) -> str:
        if not os.path.isfile(self.python):
            raise AirflowException(f"There is no Python at {self.python}.")
        return str(self.python)


class PythonVirtualenvOperator(_IsolatedPythonOperator):
    """The environment is kept on the project's disk, for every task that asks for the same one."""

    template_fields: Collection[str] = (*PythonOperator.template_fields, "requirements", "index_urls")
    template_ext: Collection[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Collection[str] | str | None = None,
        python_version: Any = None,
        system_site_packages: bool = True,
        pip_install_options: list[str] | None = None,
        index_urls: Collection[str] | str | None = None,
        venv_cache_path: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.requirements = [requirements] if isinstance(requirements, str) else list(requirements or ())
        self.index_urls = [index_urls] if isinstance(index_urls, str) else list(index_urls or ())
        self.python_version, self.system_site_packages = python_version, system_site_packages
        self.pip_install_options, self.venv_cache_path = pip_install_options or [], venv_cache_path

    @property
    def has_pendulum(self) -> bool:
        return self.system_site_packages

    def interpreter(self) -> str:
        ours = "{}.{}.{}".format(*sys.version_info)
        if self.python_version and not f"{ours}.".startswith(f"{self.python_version}."):
            raise AirflowException(f"The task asks for Python {self.python_version}, and only {ours} is here.")
        recipe = repr((ours, self.requirements, self.system_site_packages, self.pip_install_options, self.index_urls))
        home = Path(
            self.venv_cache_path or Path.home() / ".cache/venvs", hashlib.sha256(recipe.encode()).hexdigest()[:16]
        )
        home.parent.mkdir(parents=True, exist_ok=True)
        with home.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "complete").exists():
                shutil.rmtree(home, ignore_errors=True)
                self._build(home)
                (home / "complete").touch()
        return str(home / "bin/python")

    def _build(self, home: Path) -> None:
        options = ["--system-site-packages"] * self.system_site_packages + ["--without-pip"] * (not self.requirements)
        _run([sys.executable, "-m", "venv", *options, str(home)])
        if self.requirements:
            (home / "requirements.txt").write_text("\n".join(self.requirements))
            indexes = [f"--{'extra-' * bool(place)}index-url={url}" for place, url in enumerate(self.index_urls)]
            _run([f"{home}/bin/pip", "install", *indexes, *self.pip_install_options, "-r", f"{home}/requirements.txt"])


def _run(command: list[str]) -> None:
    code, last_line = SubprocessHook().run_command(command, cwd=os.getcwd())
    if code:
        raise AirflowException(f"The virtual environment could not be made: {last_line}")


class BranchExternalPythonOperator(BranchPythonOperator, ExternalPythonOperator):
    pass


class BranchPythonVirtualenvOperator(BranchPythonOperator, PythonVirtualenvOperator):
    pass
