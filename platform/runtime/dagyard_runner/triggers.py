"""The one event loop on which a sandbox runs the triggers of all its deferred tasks."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from airflow.models.xcom import decode, encode, find_class
from dagyard_runner import host, loader

_SYNC_SECONDS = 0.5
Fired = tuple[int, str | None, str]


async def _run(number: int, class_name: str, arguments: str) -> Fired:
    try:
        trigger = find_class(class_name)(**decode(arguments))
        try:
            async for event in trigger.run():
                return number, encode(event.payload), ""
        finally:
            with suppress(Exception):
                await trigger.cleanup()
    except (Exception, SystemExit) as error:
        return number, None, loader.printable(f"The trigger failed:\n{loader.trace(error)}")
    return number, None, "The trigger ended without an event."


async def _serve() -> None:
    running: dict[int, asyncio.Task[Fired]] = {}
    asking = ThreadPoolExecutor(1)  # Its own thread, since triggers may fill the loop's.
    while True:
        fired = [running.pop(number).result() for number, task in list(running.items()) if task.done()]
        news = await asyncio.wrap_future(asking.submit(host.ask, "sync_triggers", fired=fired))
        for number in news["cancel"]:
            running.pop(number).cancel()
        for number, trigger in news["start"]:
            running[number] = asyncio.create_task(_run(number, *trigger))
        if not running:
            return
        await asyncio.wait(running.values(), timeout=_SYNC_SECONDS, return_when=asyncio.FIRST_COMPLETED)


def run_triggers() -> None:
    asyncio.run(_serve())
