"""The first process of a sandbox. It imports all that every job needs, once, and never runs a tenant's code."""

import gc
import importlib
import os
import socket
import sys
from contextlib import suppress

from dagyard_core import sandbox_paths
from dagyard_runner import environment, secret_files, working_copy


def main() -> None:
    gc.disable()
    programs, os.environ["PATH"] = os.environ["PATH"], os.devnull
    importlib.import_module("croniter")  # It would run the program `file`, only to learn what `struct` also tells it.
    os.environ["PATH"] = programs
    environment.receive(control := environment.control_socket())
    files, revision = os.environ.pop("DAGYARD_SECRET_FILES"), int(os.environ.pop("DAGYARD_REVISION"))
    from dagyard_runner import fork_server, loader, orders, warming  # `airflow` reads its settings on import.

    working_copy.populate(sandbox_paths.SOURCE, sandbox_paths.HOME)
    working_copy.link_usual_paths(os.environ.get("AIRFLOW__CORE__DAGS_FOLDER", f"{sandbox_paths.HOME}/dags"))
    for folder in (os.environ["HOME"], f"{sandbox_paths.HOME}/logs"):
        with suppress(OSError):  # A task may have put a file there.
            os.mkdir(folder)
    secret_files.place(files, revision)
    os.chdir(sandbox_paths.HOME)
    warming.warm_up()
    # Last, so that a project's json.py cannot hide the standard library's.
    sys.path += [*environment.python_path(), *loader.search_path()]
    warming.list_folders()
    gc.freeze()  # A collection in a child would write to, and so copy, every page that it shares with us.
    gc.enable()
    socket.send_fds(control, [b"+"], [proc := os.open("/proc", os.O_RDONLY)])  # By which the host watches our limits.
    os.close(proc)
    orders.obey(fork_server.serve(control))


main()
