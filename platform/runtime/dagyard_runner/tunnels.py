"""Reaching a Connection's host through the SSH server of another. The near end is on the sandbox's own loopback."""

from __future__ import annotations

import functools
import hashlib
import os
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

from dagyard_core import sandbox_paths

_TRUSTED = "/home/.dagyard-known-hosts"
_PATIENCE = 15


def _kept(text: str) -> str:
    """The path of a file in memory that has it."""
    path = Path("/dev/shm", f"ssh-{hashlib.sha256(text.encode()).hexdigest()}")
    if not path.exists():
        (draft := Path(f"{path}.{threading.get_native_id()}")).write_text(text)
        draft.chmod(0o700)
        draft.rename(path)
    return str(path)


def command(bastion: Any, host: str, port: int) -> tuple[str, ...]:
    """One that joins its input and output to that port. `bastion` has the fields that the SSH provider reads."""
    extra = bastion.extra_dejson
    options = ["LogLevel=INFO", f"ConnectTimeout={_PATIENCE}", "ServerAliveInterval=30", "NumberOfPasswordPrompts=1"]
    if host_key := extra.get("host_key"):
        line = host_key if " " in host_key.strip() else f"ssh-rsa {host_key}"
        options += [f"UserKnownHostsFile={_kept(f'* {line.strip()}')}", "StrictHostKeyChecking=yes"]
    else:
        options += [f"UserKnownHostsFile={_TRUSTED}", "StrictHostKeyChecking=accept-new"]
    if key := extra.get("private_key"):
        options.append("IdentityFile=" + _kept(key.replace("\r\n", "\n").strip() + "\n"))
    answer = _kept(extra.get("private_key_passphrase") or bastion.password or "")
    asker = _kept(f"#!/bin/sh\nexec cat {answer}\n")
    return (
        *(
            "env",
            f"SSH_ASKPASS={asker}",
            "SSH_ASKPASS_REQUIRE=force",
            f"{sandbox_paths.PROGRAMS}/bin/ssh",
            "-F",
            "none",
        ),
        *(f"-o{each}" for each in options),
        *(("-i", str(extra["key_file"])) if extra.get("key_file") else ()),
        *("-p", str(bastion.port or 22), "-l", bastion.login or "airflow", "-W", f"[{host}]:{port}"),
        *("--", bastion.host or ""),
    )


def _serve(listener: socket.socket, ssh: tuple[str, ...]) -> None:
    while True:
        with listener.accept()[0] as link:
            process = subprocess.Popen(ssh, stdin=link.fileno(), stdout=link.fileno(), env={"PATH": os.defpath})
        threading.Thread(target=process.wait, daemon=True).start()


@functools.cache
def near_port(ssh: tuple[str, ...]) -> int:
    """Nothing is dialled until something connects to it, so reading a Connection at import costs nothing."""
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=[listener, ssh], name="tunnel", daemon=True).start()
    return int(listener.getsockname()[1])


def problem(ssh: tuple[str, ...]) -> str | None:
    """Why the far port cannot be reached."""
    try:
        done = subprocess.run(ssh, input="", capture_output=True, text=True, errors="replace", timeout=_PATIENCE + 5)
    except subprocess.TimeoutExpired:
        return "it did not answer in time."
    return " ".join(done.stderr.splitlines()[-3:]) if done.returncode else None
