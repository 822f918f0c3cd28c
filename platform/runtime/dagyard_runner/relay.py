"""Lets the programs that a task starts, such as `airflow`, ask their questions on its channel."""

from __future__ import annotations

import _thread
import json
import os
import signal
import socket
import sys
from contextlib import suppress
from typing import Any

from dagyard_core import wire
from dagyard_runner import host

_STARTS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn"})


def open_on_demand() -> None:
    """Most tasks start no program, and get no thread."""
    waiting = [os.getpid()]

    def hook(event: str, _: object) -> None:
        if event in _STARTS and waiting == [os.getpid()]:
            with suppress(OSError, IndexError, RuntimeError):
                listener = socket.socket(socket.AF_UNIX)
                listener.bind(host.relay_address(waiting.pop()))
                listener.listen()
                _in_a_thread(_accept, listener)

    sys.addaudithook(hook)


def _in_a_thread(work: Any, link: socket.socket) -> None:
    """It takes no signal, so that a time-out still interrupts the task."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGALRM, signal.SIGTERM, signal.SIGINT))
    try:
        _thread.start_new_thread(work, (link,))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _accept(listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            _in_a_thread(_serve, listener.accept()[0])


def _serve(link: socket.socket) -> None:
    with suppress(OSError), link, link.makefile("rb") as lines:
        for question in map(json.loads, lines):
            try:
                answer = {"value": host.ask(question["op"], **question["body"])}
            except host.HostError as refusal:
                answer = {"refused": str(refusal)}
            link.sendall(wire.encode(answer))
