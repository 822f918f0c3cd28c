"""Runs on_several_machines.py where it can change the network and mount disks."""

import subprocess
import sys
from pathlib import Path

from cluster import IN_ISOLATION
from support import migrated_database


def test_the_roles_apart_through_faults_and_a_restore(tmp_path):
    migrated_database()
    inner = [
        Path(__file__).with_name("on_several_machines.py"),
        f"--basetemp={tmp_path / 'inner'}",
        "-pno:cacheprovider",
    ]
    done = subprocess.run([*IN_ISOLATION, sys.executable, "-m", "pytest", *inner], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
