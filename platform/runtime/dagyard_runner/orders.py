"""What a forked process does for each order from the host."""

from __future__ import annotations

import gc
import importlib
import os
import socket
import sys
import traceback
from datetime import datetime, timedelta, timezone
from typing import Any, NoReturn

from airflow.models.dag import DAG
from airflow.timetables.builtin import AsRule
from dagyard_core import timetables, wire
from dagyard_runner import fork_server, host, libraries, loader, watch
from dagyard_runner.describe import describe, shape_of
from dagyard_runner.task import run_callbacks, run_task
from dagyard_runner.working_copy import is_written

# Airflow parses a file this often, so that is how old a start_date that follows the clock can be.
_CLOCK_SLACK = timedelta(seconds=30)


def obey(channel: socket.socket) -> NoReturn:
    try:
        _obey(channel)
    except BaseException:
        traceback.print_exc()
        os._exit(70)
    os._exit(0)


def _obey(channel: socket.socket) -> None:
    host.connect(channel)
    dag: DAG | None = None
    file: loader.File | None = None
    reused = False
    while True:
        order = host.receive()
        body = order["body"]
        match order["op"]:
            case "discover":
                written = [name for name in body["paths"] if is_written(name)]
                return host.done(wire.Discovered(loader.discover(), written))
            case "check_syntax":
                return host.done(loader.check_syntax(**body))
            case "resolve" | "install":
                return host.done(getattr(importlib.import_module("dagyard_runner.packages"), order["op"])(**body))
            case "read_container_files":
                return host.done(importlib.import_module("dagyard_runner.container_files").read(**body))
            case "test_connection":
                return host.done(importlib.import_module("dagyard_runner.connection_test").test(**body))
            case "preload":
                host.done(libraries.preload(**body))
            case "parse":
                return host.done(_parse(**body))
            case "load":
                file = loader.load(body.pop("file"))
                dag, loaded = _check(file, **body)
                host.done(loaded)
            case "serve":
                _become_fork_server()
                reused = file is not None
            case "plan" if dag:
                return host.done(_plan(dag, **body))
            case "look_ahead" if dag:
                return host.done(_look_ahead(dag, **body))
            case "list_dates" if dag:
                return host.done(_list_dates(dag, **body))
            case "map_partitions" | "check_partitions" if dag:
                host.done(getattr(dag.timetable, order["op"])(**body))
            case "run" if reused and file and file.watch.is_stale():
                return host.done(wire.Outcome("up_for_reschedule", import_is_stale=True))
            case "run" if dag:
                return run_task(dag, body)
            case "call_back" if dag:
                run_callbacks(dag, **body)
                return host.done(None)
            case "run_triggers":
                from dagyard_runner.triggers import run_triggers  # asyncio would make every other fork larger.

                run_triggers()
                return host.done(None)


def _become_fork_server() -> None:
    host.done(None)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    gc.freeze()
    host.connect(fork_server.serve(host.release()))
    watch.reseed()


def _parse(file: str) -> wire.Parsed:
    sys.meta_path.insert(0, sought := watch.Sought())
    loaded = loader.load(file, watch_clock=True)
    specs = []
    for dag in loaded.dags.values():
        try:
            specs.append(describe(dag, read_clock=loaded.watch.read_clock))
        except Exception as error:
            return wire.Parsed((), loader.problem(error, loaded.path, dag.line), loaded.watch.volatile)
    lines = {dag.dag_id: dag.line for dag in loaded.dags.values()}
    footprint = wire.Footprint(tuple(loaded.watch.paths), tuple(sought.names))
    return wire.Parsed(tuple(specs), loaded.problem, loaded.watch.volatile, lines, loaded.libraries, footprint)


def _check(loaded: loader.File, dag_id: str, shape: str | None) -> tuple[DAG | None, wire.Loaded]:
    if not (dag := loaded.dags.get(dag_id)):
        return None, wire.Loaded(loaded.problem or wire.Problem(f"The file no longer defines the DAG {dag_id!r}."))
    try:
        changed = describe(dag) if shape and shape != shape_of(dag) else None
    except Exception as error:
        return None, wire.Loaded(loader.problem(error, loaded.path, dag.line))
    reusable = not (loaded.watch.volatile or loaded.watch.leaves_traces)
    return dag, wire.Loaded(None, reusable, changed, loaded.libraries)


def _plan(dag: DAG, last: Any, promised: Any, room: int, manual: list[str]) -> wire.Planned:
    def interval(pair: list[str]) -> timetables.Interval:
        return timetables.Interval(*map(datetime.fromisoformat, pair))

    rule, window = AsRule(dag.timetable), timetables.Window(*dag.time_restriction)
    slot = timetables.Slot(datetime.fromisoformat(promised[0]), interval(promised[1])) if promised else None
    if slot and window.earliest and slot.interval.start < window.earliest - _CLOCK_SLACK:
        slot = None
    try:
        now = datetime.now(timezone.utc)
        plan = timetables.plan(rule, window, last=last and interval(last), promised=slot, room=room, now=now)
        intervals = [rule.manual_interval(datetime.fromisoformat(moment)) for moment in manual]
    except Exception as error:
        return wire.Planned(problem=loader.problem(error, dag.fileloc, dag.line))
    return wire.Planned(plan.due, plan.upcoming, intervals)


def _list_dates(dag: DAG, first: str, last: str) -> wire.Planned:
    try:
        start, end = datetime.fromisoformat(first), datetime.fromisoformat(last)
        return wire.Planned(timetables.between(AsRule(dag.timetable), start, end, datetime.now(timezone.utc)))
    except Exception as error:
        return wire.Planned(problem=loader.problem(error, dag.fileloc, dag.line))


def _look_ahead(dag: DAG, last: list[str] | None, count: int, catchup: bool) -> wire.Planned:
    window = timetables.Window(*dag.time_restriction)._replace(catchup=catchup)
    after = timetables.Interval(*map(datetime.fromisoformat, last)) if last else None
    try:
        return wire.Planned(timetables.ahead(AsRule(dag.timetable), window, after, count, datetime.now(timezone.utc)))
    except Exception as error:
        return wire.Planned(problem=loader.problem(error, dag.fileloc, dag.line))
