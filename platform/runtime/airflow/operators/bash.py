from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Container
from typing import Any

from airflow.exceptions import AirflowException, AirflowSkipException
from airflow.hooks.subprocess import SubprocessHook, SubprocessResult
from airflow.models.baseoperator import BaseOperator
from airflow.utils.context import context_variables
from airflow.utils.types import NOTSET

_LONGEST_ARGUMENT = 128 * 1024 - 1  # Linux's limit, in bytes.


def run_bash(
    hook: SubprocessHook, command: str, env: dict[str, str] | None, encoding: str, cwd: str | None = None
) -> SubprocessResult:
    hook.log.info("Running: %s", command)
    bash = shutil.which("bash") or "bash"
    if len(script := command.encode()) <= _LONGEST_ARGUMENT:
        return hook.run_command([bash, "-c", command], env, encoding, cwd)
    with tempfile.NamedTemporaryFile(suffix=".sh") as file:
        file.write(script)
        file.flush()
        return hook.run_command([bash, file.name], env, encoding, cwd)


class BashOperator(BaseOperator):
    template_fields: Collection[str] = ("bash_command", "env", "cwd")
    template_ext: Collection[str] = (".sh", ".bash")

    def __init__(
        self,
        *,
        bash_command: Any,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        skip_exit_code: Any = NOTSET,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command, self.env, self.append_env, self.cwd = bash_command, env, append_env, cwd
        self.output_encoding, self.output_processor = output_encoding, output_processor
        codes = skip_on_exit_code if skip_exit_code is NOTSET else skip_exit_code
        self.skip_on_exit_code = codes if isinstance(codes, Container) else [codes]
        self.subprocess_hook = SubprocessHook()

    def get_env(self, context: Any) -> dict[str, str]:
        inherited = dict(os.environ) if self.env is None or self.append_env else {}
        return inherited | (self.env or {}) | context_variables(context)

    def execute(self, context: Any) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"The cwd {self.cwd} is not a folder.")
        command, env = str(self.bash_command), self.get_env(context)
        code, last_line = run_bash(self.subprocess_hook, command, env, self.output_encoding, self.cwd)
        if code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with code {code}.")
        if code:
            raise AirflowException(f"The command exited with code {code}.")
        return self.output_processor(last_line) if self.output_processor else last_line

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()
