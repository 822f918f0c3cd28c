"""Forks a process for each request, reports how it ended, and kills it when the host stops vouching for it."""

from __future__ import annotations

import ctypes
import math
import os
import select
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass

from dagyard_core import wire

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


@dataclass
class _Child:
    pid: int
    lifeline: int | None
    deadline: float = math.inf
    disowned: bool = False
    ending: bool = False
    finished: bool = False

    def signal(self, number: int) -> None:
        # It leads a process group, except for an instant after the fork.
        for kill in (os.killpg, os.kill):
            with suppress(ProcessLookupError):
                kill(self.pid, number)
                return


class _Server:
    def __init__(self, control: socket.socket) -> None:
        self.control: socket.socket | None = control
        self.spare: tuple[int, socket.socket] | None = None
        self.children: dict[int, _Child] = {}
        self.lifelines: dict[int, _Child] = {}
        self.alarm, self.alarm_input = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.poller = select.poll()
        self.poller.register(control, select.POLLIN)
        self.poller.register(self.alarm, select.POLLIN)
        self.on_child = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self.alarm_input, warn_on_full_buffer=False)

    def run(self) -> int:
        while self.control or self.children:
            if self.control and not self.spare and (channel := self.fork()):
                return channel
            soonest = min((child.deadline for child in self.children.values()), default=math.inf)
            wait = None if soonest == math.inf else max(0, (soonest - time.monotonic()) * 1000)
            ready = dict(self.poller.poll(wait))
            for descriptor in ready.keys() & self.lifelines.keys():
                self.listen(descriptor)
            if self.alarm in ready:
                os.read(self.alarm, 4096)
                self.reap()
            if self.control and self.spare and self.control.fileno() in ready:
                self.hand_over(self.control, *self.spare)
            for child in self.children.values():
                if child.deadline <= time.monotonic():
                    child.signal(signal.SIGKILL)
                    child.deadline = math.inf
        os._exit(0)

    def fork(self) -> int | None:
        """Fork ahead of the next request, which then need not wait for it. Returns the channel, in the child."""
        ours, theirs = socket.socketpair()
        if pid := os.fork():
            theirs.close()
            self.spare = pid, ours
            return None
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self.on_child)
        for link in filter(None, (self.control, ours)):
            link.close()
        for descriptor in (self.alarm, self.alarm_input, *self.lifelines):
            os.close(descriptor)
        with theirs:
            if not (descriptors := socket.recv_fds(theirs, 1, 2)[1]):
                os._exit(0)
        channel, output = descriptors
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(channel, False)
        return channel

    def hand_over(self, control: socket.socket, pid: int, link: socket.socket) -> None:
        self.spare = None
        with link:
            if not (descriptors := socket.recv_fds(control, 1, 3)[1]):
                self.poller.unregister(control)
                control.close()
                self.control = None
                return
            channel, output, lifeline = descriptors
            with suppress(ConnectionError):  # If it has just died, that is reported as for any child.
                socket.send_fds(link, [b"f"], [channel, output])
        os.close(channel)
        os.close(output)
        with suppress(OSError):
            os.write(lifeline, wire.PID.pack(pid))
        self.children[pid] = self.lifelines[lifeline] = _Child(pid, lifeline)
        self.poller.register(lifeline, select.POLLIN)

    def listen(self, lifeline: int) -> None:
        child = self.lifelines[lifeline]
        try:
            message = os.read(lifeline, wire.DEADLINE.size)
        except ConnectionResetError:  # The host closed it with our words unread. What it sent before is still there.
            return
        if not message:
            self.hang_up(child)
            if not child.disowned:
                child.signal(signal.SIGKILL)
            return
        (deadline,) = wire.DEADLINE.unpack(message)
        if deadline == wire.TERMINATE:
            child.ending, child.deadline = True, min(child.deadline, time.monotonic() + wire.GRACE_SECONDS)
            os.kill(child.pid, signal.SIGTERM)
        elif deadline == wire.FINISHED:
            child.finished = True
        elif deadline == wire.DISOWN:
            child.deadline, child.disowned = math.inf, True
        elif not child.ending:
            child.deadline = deadline

    def reap(self) -> None:
        while (self.children or self.spare) and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if self.spare and self.spare[0] == ended[0]:
                self.spare[1].close()
                self.spare = None
            if child := self.children.pop(ended[0], None):
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                if ended[1] and not child.finished:
                    _kill_session(child.pid)
                if child.lifeline is not None:
                    with suppress(OSError):
                        os.write(child.lifeline, wire.STATUS.pack(os.waitstatus_to_exitcode(ended[1])))
                    self.hang_up(child)

    def hang_up(self, child: _Child) -> None:
        assert child.lifeline is not None
        self.poller.unregister(child.lifeline)
        del self.lifelines[child.lifeline]
        os.close(child.lifeline)
        child.lifeline = None


def _kill_session(session: int) -> None:
    """The programs that a task started, each of which leads a process group of its own."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            if os.getsid(pid) == session:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def serve(control: socket.socket) -> socket.socket:
    """Returns only in a child, with its channel. The server exits once `control` is closed and it has no child."""
    return socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, _Server(control).run())
