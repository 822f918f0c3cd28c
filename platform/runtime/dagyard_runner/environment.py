"""Taking a project's environment variables from the host, before anything reads them."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

_BUNDLE = "/dev/shm/certificates.pem"
# Each library has a name of its own for it.
_NAMES_OF_THE_BUNDLE = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
_JAVA = "/opt/programs/lib/jvm"


def control_socket() -> socket.socket:
    """It comes as standard input, which no program that we start may inherit."""
    control = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return control


def handed(control: socket.socket) -> tuple[Any, list[int]]:
    """What the host gave to `Jail.hand`."""
    first, *descriptors = socket.recv_fds(control, 1, 3)[1]
    with open(first) as file:
        file.seek(0)
        return json.load(file), descriptors


def receive(control: socket.socket) -> None:
    variables, _ = handed(control)
    if extra := variables.pop("DAGYARD_CERTIFICATES", ""):
        system = Path(sys.base_prefix, "ssl/cacert.pem").read_text()
        Path(_BUNDLE).write_text(f"{system}\n{extra}\n")
        os.environ.update(dict.fromkeys(_NAMES_OF_THE_BUNDLE, _BUNDLE))
    if os.path.isdir(_JAVA):
        os.environ["JAVA_HOME"] = _JAVA
    if "PATH" in variables:  # As people write it in a Dockerfile, it only adds to what is there.
        variables["PATH"] += f":{os.environ['PATH']}"
    os.environ.update(variables)
    time.tzset()


def python_path() -> list[str]:
    return [os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
