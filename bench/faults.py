"""Faults at random in a cluster under load, with default settings: python bench/faults.py [COUNT [SEED]]

With `conform` in place of COUNT, it runs the conformance suite on that cluster.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

import chaos  # noqa: E402
from cluster import IN_ISOLATION, Cluster  # noqa: E402
from support import migrated_database, until  # noqa: E402

LONGEST_FAULT = 35


def faults(cluster: Cluster, count: int, seed: int) -> None:
    times = []

    def recover(load: chaos.Load, kind: str, seconds: float) -> None:
        began, moment = time.monotonic(), datetime.now(UTC)
        until(lambda: load.has_caught_up(moment), "a recovery")
        times.append(time.monotonic() - began)
        print(
            f"{len(times):4} {kind:24} for {seconds:4.1f} s; all that was due had ended {times[-1]:4.1f} s later",
            flush=True,
        )

    print(chaos.inject(cluster, count, seed, LONGEST_FAULT, recover))
    print(f"Recovery: median {sorted(times)[len(times) // 2]:.1f} s, worst {max(times):.1f} s")


def conform(cluster: Cluster) -> int:
    """The harness asks for `up`, and gets one more web server."""
    shim = ["sh", "-c", f'[ "$1" = up ] && shift && set -- web "$@"; exec {shlex.join(cluster.command)} "$@"', "sh"]
    harness = [sys.executable, ROOT.parent / "shared/harness/conform.py", "--jobs", "16"]
    return subprocess.run(harness, env=cluster.environment | {"DAGYARD": shlex.join(shim)}).returncode


if __name__ == "__main__":
    if os.getpid() != 1:
        migrated_database()
        os.execvp(IN_ISOLATION[0], [*IN_ISOLATION, sys.executable, *sys.argv])
    folder = Path(tempfile.mkdtemp(prefix="dagyard-faults-"))
    print(f"The roles' output is in {folder / 'output'}", flush=True)
    count, seed = [*sys.argv[1:], "1"][:2] if sys.argv[1:] else ("100", "1")
    with Cluster(folder, **{} if count == "conform" else chaos.SETTINGS) as running:
        sys.exit(conform(running)) if count == "conform" else faults(running, int(count), int(seed))
