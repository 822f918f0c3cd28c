from __future__ import annotations

import io
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from airflow.hooks.base import BaseHook
from dagyard_core.wire import GRACE_SECONDS

# So that a script's `kill 0` spares the task, and a signal reaches all of a pipeline.
# preexec_fn would cost a full fork.
_OWN_GROUP: dict[str, Any] = {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}


_GRACE_SECONDS = GRACE_SECONDS - 2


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
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder, env=env, **_OWN_GROUP
            )
            assert process.stdout
            line = ""
            lines = io.TextIOWrapper(process.stdout, output_encoding, errors="backslashreplace", newline="\n")
            try:
                for line in lines:
                    sys.stdout.write(line)
            except BaseException:  # A time-out or a stop. The pipe is still open, for what it prints as it ends.
                self.send_sigterm()
                raise
            if line and not line.endswith("\n"):
                print()
            return SubprocessResult(process.wait(), line.rstrip())

    def send_sigterm(self) -> None:
        """Ask the program to end, give it a moment to clean up, and then kill it."""
        if not (process := self.sub_process):
            return
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            limit = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < limit:
                process.poll()
                os.killpg(process.pid, 0)
                time.sleep(0.02)
            os.killpg(process.pid, signal.SIGKILL)
