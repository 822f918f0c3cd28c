"""Calling a function in another Python: an existing one, or a new virtual environment."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import tempfile
from collections.abc import Collection, Container, Mapping
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowException, AirflowSkipException
from airflow.hooks.subprocess import SubprocessHook
from airflow.operators.python import BranchPythonOperator, PythonOperator
from airflow.templates import DATE_FORMATS
from airflow.utils.python_virtualenv import cached_virtualenv, source_of, write_python_script

# The parts of the context that any Python can unpickle, and those that need pendulum.
_PLAIN_KEYS = {*DATE_FORMATS, "run_id", "task_instance_key_str", "templates_dict", "test_mode", "params"}
_DATE_KEYS = {"logical_date", "execution_date", "data_interval_start", "data_interval_end"}


class _Serializers(dict[str, Any]):
    """For providers' decorators. Each is imported when it is first used."""

    def __getitem__(self, name: str) -> Any:
        return importlib.import_module(name)


_SERIALIZERS = _Serializers.fromkeys(("pickle", "dill", "cloudpickle"))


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
        self.serializer = serializer or ("dill" if use_dill else "pickle")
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
        serializer, function = importlib.import_module(self.serializer), self.python_callable
        with tempfile.TemporaryDirectory(prefix="venv-call") as folder:
            files = script, given, result, strings = [
                Path(folder, name) for name in ("script.py", "given", "result", "strings")
            ]
            names = {"pickling_library": self.serializer, "python_callable": function.__name__}
            write_python_script(names | {"python_callable_source": source_of(function)}, script)
            given.write_bytes(serializer.dumps({"args": list(self.op_args), "kwargs": dict(self.op_kwargs)}, 4))
            strings.write_text("\n".join(map(str, self.string_args)))
            command = [self.interpreter(), "-u", *map(str, files)]
            environment = (dict(os.environ) if self.inherit_env else {}) | self.env_vars
            code, last_line = SubprocessHook().run_command(command, environment, cwd=os.getcwd())
            if code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The function exited with code {code}.")
            if code:
                raise AirflowException(f"The function exited with code {code}: {last_line}")
            return serializer.loads(result.read_bytes()) if result.exists() and result.stat().st_size else None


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
        needs_serializer = self.serializer != "pickle" and not self.system_site_packages
        return cached_virtualenv(
            self.venv_cache_path,
            self.python_version,
            system_site_packages=bool(self.system_site_packages),
            requirements=[*self.requirements, *[self.serializer] * needs_serializer],
            pip_install_options=self.pip_install_options,
            index_urls=self.index_urls,
        )


class BranchExternalPythonOperator(BranchPythonOperator, ExternalPythonOperator):
    pass


class BranchPythonVirtualenvOperator(BranchPythonOperator, PythonVirtualenvOperator):
    pass
