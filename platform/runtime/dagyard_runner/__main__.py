"""The first process of a sandbox. It imports all that every job needs, once, and never runs a tenant's code."""

import gc
import os
import socket
import sys
from contextlib import suppress

from dagyard_core import wire
from dagyard_runner import environment, fork_server, secret_files, working_copy


def main() -> None:
    gc.disable()
    environment.receive(control := environment.control_socket())
    files, revision = os.environ.pop("DAGYARD_SECRET_FILES"), int(os.environ.pop("DAGYARD_REVISION"))
    from dagyard_runner import loader, orders, warming  # `airflow` reads its settings as it is imported.

    working_copy.populate(wire.SOURCE, wire.HOME)
    working_copy.link_usual_paths(os.environ.get("AIRFLOW__CORE__DAGS_FOLDER", f"{wire.HOME}/dags"))
    for folder in (os.environ["HOME"], f"{wire.HOME}/logs"):
        with suppress(OSError):  # A task may have put a file there.
            os.mkdir(folder)
    secret_files.place(files, revision)
    os.chdir(wire.HOME)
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
