from __future__ import annotations

from typing import Any

from airflow.exceptions import AirflowFailException
from airflow.hooks.subprocess import SubprocessHook
from airflow.operators.bash import run_bash
from airflow.sensors.base import BaseSensorOperator


class BashSensor(BaseSensorOperator):
    """Waits for a command to exit with 0. With `retry_exit_code`, any other code is a failure."""

    template_fields = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command, self.env = bash_command, env
        self.output_encoding, self.retry_exit_code = output_encoding, retry_exit_code

    def poke(self, context: Any) -> bool:
        code = run_bash(SubprocessHook(), self.bash_command, self.env, self.output_encoding).exit_code
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(f"The command exited with code {code}.")
        return not code
