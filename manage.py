#!/usr/bin/env python3
"""Django's commands, on the data folder that DAGYARD_DATA names. PostgreSQL is started for them if it is not up."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parent
    if find_spec("dagyard") is None:
        subprocess.run([root / "bin/setup", "server"], check=True)
        os.execv(python := f"{root}/.venv/bin/python", [python, *sys.argv])
    from dagyard.cli import main

    main(["manage", "--", *sys.argv[1:]])
