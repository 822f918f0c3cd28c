"""One job's conversation with processes in a sandbox. `dagyard_core.wire` describes the protocol.

Whatever arrives is untrusted: it is limited in size and checked against a type before anything reads it.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import msgspec

from dagyard_core import limits, wire
from dagyard_sandbox.errors import ProcessError, ProcessLostError, ProcessTimeoutError, RefusedError, SandboxError
from dagyard_sandbox.warden import Charge, Ward

T = TypeVar("T")
PATIENCE_SECONDS = 30  # For a process to read what we send it.
_READ_BYTES = 1 << 16
_TRICKLES = 20  # Small reads of output, after which it is left to gather.


class _Message(msgspec.Struct):
    op: str
    body: msgspec.Raw


class Listener(Protocol):
    def answer(self, op: str, body: msgspec.Raw) -> Any:
        """Reply to a question, or raise RefusedError."""

    def hear(self, output: bytes) -> None:
        """Take some output, or raise ProcessError. Called with none at least twice a second."""


class Deaf:
    """A listener for work that has no right to a project's data."""

    def answer(self, op: str, body: msgspec.Raw) -> Any:
        raise RefusedError("Variables, Connections and runs cannot be reached from here.")

    def hear(self, output: bytes) -> None:
        pass


class ForkServer:
    """The host's end of a socket on which a process in the sandbox forks on request."""

    def __init__(self, control: socket.socket, ward: Ward | None = None) -> None:
        self._control, self.ward = control, ward
        self._lock = threading.Lock()
        control.settimeout(PATIENCE_SECONDS)

    def fork(self, descriptors: list[int]) -> None:
        try:
            with self._lock:
                socket.send_fds(self._control, [b"f"], descriptors)
        except OSError as error:
            raise SandboxError(f"the fork server is gone ({error})") from None

    def close(self) -> None:
        """It ends once its children have."""
        with self._lock:
            self._control.close()


class Session:
    """Runs one process at a time, all writing to one output. `renew` and `stop` may be called from other threads."""

    def __init__(self, listener: Listener, deadline: float = wire.NEVER, memory: int = 0) -> None:
        self._listener, self._deadline, self._charge = listener, deadline, Charge(memory)
        self._ward: Ward | None = None
        self._lock = threading.Lock()
        self._links: tuple[socket.socket, socket.socket] | None = None
        self._buffer = bytearray()
        self._stopped_at: float | None = None
        self._failed = self._lapsed = False

    def __enter__(self) -> Session:
        with _no_room():
            self._output, self._their_output = os.pipe()
        os.set_blocking(self._output, False)
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not (error or self._failed or self._stopped_at):
            self._signal(wire.FINISHED)
        self.kill()
        os.close(self._their_output)
        self.drain()
        os.close(self._output)

    def fork(self, server: ForkServer) -> None:
        self.kill()
        with _no_room():
            channel, their_channel = socket.socketpair()
            lifeline, their_lifeline = socket.socketpair(type=socket.SOCK_SEQPACKET)
        channel.settimeout(PATIENCE_SECONDS)
        lifeline.setblocking(False)
        with self._lock:
            self._links = channel, lifeline
        self._signal(self._deadline)
        self._ward, self._charge = server.ward, Charge(self._charge.memory)
        if self._ward:
            self._ward.add(self._charge)
        with their_channel, their_lifeline:
            server.fork([their_channel.fileno(), self._their_output, their_lifeline.fileno()])

    def order(self, op: str, reply: type[T], seconds: float | None, /, **body: Any) -> T:
        """Give the process an order and serve it until it is done."""
        if self._stopped_at is not None:
            raise ProcessError("was stopped")
        self._send({"op": op, "body": body})
        return self.expect(reply, seconds)

    def expect(self, reply: type[T], seconds: float | None) -> T:
        limit = None if seconds is None else time.monotonic() + seconds
        self._failed = True
        try:
            while (message := msgspec.json.decode(self._line(limit), type=_Message)).op != "done":
                try:
                    answer = {"value": self._listener.answer(message.op, message.body)}
                except RefusedError as refusal:
                    answer = {"refused": str(refusal)}
                if message.op != wire.RENDERED:
                    self._send(answer)
            self._failed = False
            return msgspec.json.decode(message.body, type=reply)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ProcessError(f"sent a malformed message ({error})") from None
        except TimeoutError:
            raise ProcessTimeoutError(f"timed out after {seconds:g} s") from None

    def detach(self) -> ForkServer:
        """Turn the process into a fork server that outlives this session."""
        self.order("serve", type(None), PATIENCE_SECONDS)
        assert self._links
        if not self._charge.pid:  # Its fork server has not been heard from yet.
            self._links[1].settimeout(PATIENCE_SECONDS)
            with suppress(OSError, struct.error):
                (self._charge.pid,) = wire.PID.unpack(self._links[1].recv(wire.PID.size))
        self._signal(wire.DISOWN)
        with self._lock:
            (channel, lifeline), self._links = self._links, None
        lifeline.close()
        if self._ward:
            self._ward.servers.add(self._charge.pid)
        self.kill()
        return ForkServer(channel, self._ward)

    def renew(self, deadline: float) -> None:
        self._lapsed, self._deadline = self._has_lapsed(), deadline
        self._signal(deadline)

    def stop(self) -> None:
        """Ask the process to end, and kill it if it does not."""
        if self._stopped_at is None:
            self._stopped_at = time.monotonic()
            self._signal(wire.TERMINATE)

    def kill(self) -> None:
        with self._lock:
            for link in self._links or ():
                link.close()
            self._links = None
        self._buffer.clear()
        if self._ward:
            self._ward.charges.discard(self._charge)

    def drain(self) -> int:
        """Hear what has been written so far, and return its size. One read empties a pipe of the default size."""
        try:
            output = os.read(self._output, _READ_BYTES)
        except BlockingIOError:
            output = b""
        self._listener.hear(output)
        return len(output)

    def _signal(self, deadline: float) -> None:
        with self._lock, suppress(OSError):  # If the process is gone, its reader finds out.
            if self._links:
                self._links[1].send(wire.DEADLINE.pack(deadline))

    def _send(self, message: dict[str, Any]) -> None:
        assert self._links
        with suppress(ConnectionError):  # As above.
            try:
                self._links[0].sendall(wire.encode(message))
            except TimeoutError:
                raise ProcessError("stopped listening") from None

    def _line(self, limit: float | None) -> bytes:
        assert self._links
        channel, lifeline = self._links
        poller = select.poll()
        for descriptor in (self._output, channel, lifeline):
            poller.register(descriptor, select.POLLIN)
        searched = trickles = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > limits.MESSAGE_BYTES:
                raise ProcessError(f"sent a message of over {limits.MESSAGE_BYTES // limits.MB} MB")
            self._check_time(limit)
            ready = dict(poller.poll(500))
            if self._output in ready:
                if self.drain() < _READ_BYTES // 8 and (trickles := trickles + 1) > _TRICKLES:
                    time.sleep(0.001)  # Being woken for each line would cost both sides more than the line does.
            else:
                self._listener.hear(b"")
            if channel.fileno() in ready:
                if more := _receive(channel.recv, _READ_BYTES):
                    self._buffer += more
                else:
                    poller.unregister(channel)
            elif lifeline.fileno() in ready:
                if len(said := _receive(lifeline.recv, wire.PID.size)) != wire.PID.size:
                    raise self._death(said)
                (self._charge.pid,) = wire.PID.unpack(said)
        self._check_time(limit)
        line = bytes(memoryview(self._buffer)[:end])
        del self._buffer[: end + 1]
        return line

    def _death(self, status: bytes) -> ProcessError:
        if self._charge.verdict:
            return ProcessError(self._charge.verdict)
        if len(status) != wire.STATUS.size:
            return ProcessLostError("was lost with its sandbox")
        (code,) = wire.STATUS.unpack(status)
        if code == -signal.SIGKILL and self._has_lapsed():
            return ProcessLostError("was killed, since its worker was frozen or could not reach the database")
        return ProcessError(_obituary(code))

    def _has_lapsed(self) -> bool:
        return self._lapsed or time.monotonic() > self._deadline

    def _check_time(self, limit: float | None) -> None:
        now = time.monotonic()
        if limit is not None and now > limit:
            raise TimeoutError
        if self._stopped_at is not None and now > self._stopped_at + 2 * wire.GRACE_SECONDS:
            raise ProcessError("was stopped")


@contextmanager
def _no_room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SandboxError(str(error)) from None


def _receive(recv: Callable[[int], bytes], size: int) -> bytes:
    try:
        return recv(size)
    except ConnectionResetError:  # The peer closed with our last words unread. What it sent before is still there.
        return recv(size)


def _obituary(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    if -code == signal.SIGKILL:
        return "was killed (SIGKILL), as happens when memory runs out"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed ({names.get(-code, -code)})"
