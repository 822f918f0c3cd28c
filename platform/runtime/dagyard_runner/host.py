"""This process's channel to the host."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

from dagyard_core import wire

_INTERRUPTS = {signal.SIGALRM, signal.SIGTERM}

_channel: socket.socket | None = None
_threads = threading.Lock()
_processes: int | None = None  # A file to lock, once the task has forked processes that share the channel.


class HostError(RuntimeError):
    """The host refused a request."""


def connect(channel: socket.socket) -> None:
    global _channel
    _channel = channel


def release() -> socket.socket:
    """Give up the channel, for use as a fork server's socket."""
    global _channel
    assert _channel
    channel, _channel = _channel, None
    return channel


def receive() -> dict[str, Any]:
    """The host says one thing and then waits, so nothing follows the end of the line."""
    assert _channel
    pieces = [b""]
    while not pieces[-1].endswith(b"\n"):
        pieces.append(_channel.recv(1 << 16))
        if not pieces[-1]:
            os._exit(0)
    message: dict[str, Any] = json.loads(b"".join(pieces))
    return message


def relay_address(pid: int) -> str:
    return f"\0dagyard-task-{pid}"


def _reach_the_task() -> socket.socket:
    """For a program that a task started, however indirectly."""
    pid = os.getpid()
    while pid > 1:
        with open(f"/proc/{pid}/stat") as stat:
            _, parent, _, session, *_ = stat.read().rpartition(")")[2].split()
        link = socket.socket(socket.AF_UNIX)
        if not link.connect_ex(relay_address(int(session))):
            return link
        link.close()
        pid = int(parent)
    raise HostError("Only a running task, and programs that it starts, can reach Variables, Connections and XComs.")


def ask(op: str, /, **body: Any) -> Any:
    if _channel is None:
        connect(_reach_the_task())
    assert _channel
    question = wire.encode({"op": op, "body": body})
    # A time-out that struck between a question and its answer would leave that answer for the next question.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        with _threads:
            _lock_processes(fcntl.LOCK_EX)
            _channel.sendall(question)
            answer = receive()
            _lock_processes(fcntl.LOCK_UN)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if "refused" in answer:
        raise HostError(answer["refused"])
    return answer["value"]


def tell(op: str, /, **body: Any) -> None:
    assert _channel
    with _threads:
        _channel.sendall(wire.encode({"op": op, "body": body}))


def done(body: object) -> None:
    assert _channel
    message = wire.encode({"op": "done", "body": body})
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # The tenant's code may have closed or replaced them.
            stream.flush()
    with _threads:
        _channel.sendall(message)


def _lock_processes(operation: int) -> None:
    if _processes is not None:
        fcntl.lockf(_processes, operation)


def _before_fork() -> None:
    global _processes
    if _channel is not None and _processes is None:
        _processes, name = tempfile.mkstemp(dir="/dev/shm")
        os.unlink(name)


def _after_fork() -> None:
    global _threads
    _threads = threading.Lock()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
