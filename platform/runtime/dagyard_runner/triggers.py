"""The one event loop on which a sandbox runs the triggers of all its deferred tasks and watched assets."""

from __future__ import annotations

import asyncio
import contextvars
import io
import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

from airflow.serialization.tagged import decode, encode
from airflow.utils.module_loading import import_string
from dagyard_runner import host, loader
from dagyard_runner.deferral import WAITER
from dagyard_runner.text import printable

_SYNC_SECONDS = 0.5
_WATCHER_PAUSE_SECONDS = 1
_WATCHER_RETRY_SECONDS = 30
_number: contextvars.ContextVar[int] = contextvars.ContextVar("trigger", default=-1)


class _Output(io.TextIOBase):
    """Sorts what is printed by the trigger that printed it."""

    def __init__(self) -> None:
        self._pieces: list[tuple[int, str]] = []

    def write(self, text: str) -> int:
        self._pieces.append((_number.get(), text))
        return len(text)

    def take(self) -> list[tuple[int, str]]:
        pieces, self._pieces = self._pieces, []
        grouped: dict[int, list[str]] = {}
        for number, text in pieces:
            grouped.setdefault(number, []).append(text)
        return [(number, printable("".join(texts))) for number, texts in grouped.items()]


class _Triggers:
    def __init__(self) -> None:
        self._fired: list[tuple[int, str | None, str]] = []
        self._news = asyncio.Event()

    def _fire(self, event: str | None, error: str = "") -> None:
        self._fired.append((_number.get(), event, printable(error)))
        self._news.set()

    async def _run(self, class_name: str, arguments: str, *, is_watcher: bool) -> bool:
        """Returns whether it gave an event."""
        fired = False
        try:
            waiter = (given := decode(arguments)).pop(WAITER, None)
            trigger = import_string(class_name)(**given)
            trigger.task_instance = waiter and SimpleNamespace(**waiter)
            try:
                async for event in trigger.run():
                    if not is_watcher:
                        self._fire(encode(event.payload))
                        return True
                    self._fire(json.dumps(event.payload, default=str, allow_nan=False))
                    fired = True
            finally:
                with suppress(Exception):
                    await trigger.cleanup()
        except (Exception, SystemExit) as error:
            self._fire(None, f"The trigger failed:\n{loader.trace(error)}")
            return False
        if not fired:
            self._fire(None, "The trigger ended without an event.")
        return fired

    async def _keep(self, number: int, trigger: tuple[str, str], is_watcher: bool) -> None:
        _number.set(number)
        fired = await self._run(*trigger, is_watcher=is_watcher)
        while is_watcher:
            await asyncio.sleep(_WATCHER_PAUSE_SECONDS if fired else _WATCHER_RETRY_SECONDS)
            fired = await self._run(*trigger, is_watcher=True)

    async def serve(self, output: _Output) -> None:
        running: dict[int, asyncio.Task[None]] = {}
        asking = ThreadPoolExecutor(1)  # Its own thread, since triggers may fill the loop's.
        while True:
            self._news.clear()
            fired, self._fired = self._fired, []
            news = await asyncio.wrap_future(
                asking.submit(host.ask, "sync_triggers", printed=output.take(), fired=fired)
            )
            for number in running.keys() & news["cancel"]:
                running[number].cancel()
            for number, *trigger in news["start"]:
                running[number] = asyncio.create_task(self._keep(number, *trigger))
            running = {number: task for number, task in running.items() if not task.done()}
            if not (running or self._fired):
                return
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._news.wait(), _SYNC_SECONDS)


def run_triggers() -> None:
    sys.stdout = sys.stderr = output = _Output()
    for handler in logging.root.handlers:
        if isinstance(handler, logging.StreamHandler):
            handler.setStream(output)
    asyncio.run(_Triggers().serve(output))
