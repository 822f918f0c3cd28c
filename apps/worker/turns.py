"""Sandboxes take turns to start. A hundred that started together would all be ready last."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Line:
    def __init__(self, at_once: int) -> None:
        self._places = threading.Semaphore(at_once)
        self.last = threading.Event()  # Set once the newest in line has had its turn.
        self.last.set()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One that is slow gives it up after a second."""
        self.last = ours = threading.Event()
        done = threading.Event()

        def pass_on(patience: float) -> None:
            done.wait(patience)
            self._places.release()
            ours.set()

        self._places.acquire()
        try:
            threading.Thread(target=pass_on, args=[1], name="turn to start", daemon=True).start()
        except RuntimeError:  # No thread is to be had.
            pass_on(0)
        try:
            yield
        finally:
            done.set()


starts = Line(os.cpu_count() or 1)
