from __future__ import annotations

import io
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from typing import NamedTuple

from airflow.hooks.base import BaseHook


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str


class SubprocessHook(BaseHook):
    sub_process: subprocess.Popen[bytes] | None = None

    def run_command(
        self,
        command: list[str],
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        """Run a program with its output in the log. The result holds the last line of that output."""
        with ExitStack() as stack:
            folder = cwd or stack.enter_context(tempfile.TemporaryDirectory(prefix="airflowtmp"))
            process = self.sub_process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder, env=env
            )
            assert process.stdout
            line = ""
            for line in io.TextIOWrapper(process.stdout, output_encoding, errors="backslashreplace", newline="\n"):
                sys.stdout.write(line)
            if line and not line.endswith("\n"):
                print()
            return SubprocessResult(process.wait(), line.rstrip())

    def send_sigterm(self) -> None:
        if self.sub_process:
            self.sub_process.send_signal(signal.SIGTERM)
