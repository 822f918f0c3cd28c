"""A second fork server in a sandbox, which has imported the large libraries that its files keep asking for."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress

from dagyard_sandbox.errors import ProcessError, SandboxError
from dagyard_sandbox.session import Deaf, ForkServer, Session

_IMPORT_SECONDS = 60
_MOST_GENERATIONS = 8  # Each is forked from the last, which stays as its parent.
_MOST_MODULES = 20_000


class WarmLibraries:
    """Files that need none go on forking from the small first process, which is quicker to fork."""

    def __init__(self, first: ForkServer) -> None:
        self._first = self._warm = first
        self._lock = threading.Lock()
        self._files: set[str] = set()
        self._seen: set[str] = set()
        self._imported: set[str] = set()
        self._generations = 0

    def fork(self, session: Session, file: str | None = None) -> ForkServer:
        """Give the session a process for the file, or for one not seen before. Returns the server that forked it."""
        server = self._warm if file is None else self.server_for(file)
        try:
            session.fork(server)
        except SandboxError:
            if server is self._first:
                raise
            if server is self._warm:  # It was killed. Otherwise it has just been replaced.
                self._warm, self._imported = self._first, set()
            session.fork(server := self._first)
        return server

    def server_for(self, file: str) -> ForkServer:
        return self._warm if file in self._files else self._first

    def note(self, file: str, modules: Sequence[str]) -> None:
        """The file had to import these. The second time, they are imported ahead: once would only double the cost."""
        if not modules:
            return
        self._files.add(file)
        again = [name for name in modules if name in self._seen]
        if len(self._seen) < _MOST_MODULES:
            self._seen.update(modules)
        if not self._imported.issuperset(again):
            threading.Thread(target=self._extend, args=[again], name="libraries", daemon=True).start()

    def _extend(self, modules: list[str]) -> None:
        with self._lock, suppress(ProcessError, SandboxError):
            if self._imported.issuperset(modules) or self._generations == _MOST_GENERATIONS:
                return
            self._generations += 1
            self._imported.update(modules)
            with Session(Deaf()) as session:
                session.fork(self._warm)
                if session.order("preload", bool, _IMPORT_SECONDS, modules=modules):
                    old, self._warm = self._warm, session.detach()
                    if old is not self._first:
                        old.close()

    def close(self) -> None:
        if self._warm is not self._first:
            self._warm.close()
