"""What the first process of a sandbox does once, so that no fork of it has to. None of it runs a tenant's code."""

from __future__ import annotations

import importlib
import importlib.util
import itertools
import logging
import os
import sys
from collections import abc
from datetime import datetime

from airflow import plugins_manager, templates
from airflow.configuration import conf
from airflow.models.dag import DAG, registered_dags
from dagyard_core import sandbox_paths
from dagyard_runner import logs

_WARM = (
    "airflow.decorators", "airflow.operators.bash", "airflow.operators.empty", "airflow.operators.python",
    "airflow.sensors.filesystem", "airflow.utils.dates", "airflow.utils.task_group", "airflow.macros", "airflow.sdk",
)  # fmt: skip


def warm_up() -> None:
    # Opened on a pipe, as each job's output will be: a stream remembers whether it could seek. And only one, so that
    # what a task prints and what it logs stay in order.
    ours, (reader, writer) = os.dup(1), os.pipe()
    os.dup2(writer, 1)
    sys.stdout = sys.stderr = open(1, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    os.dup2(ours, 1)
    for descriptor in (ours, reader, writer):
        os.close(descriptor)
    logging.basicConfig(level=conf.obeyed("logging", "logging_level").upper(), handlers=[logs.handler()])
    logging.captureWarnings(True)
    tasks_log = logging.getLogger("airflow.task")
    tasks_log.handlers, tasks_log.propagate = logging.root.handlers.copy(), False
    tasks_log.setLevel(logging.root.level)
    for name in _WARM:
        importlib.import_module(name)
    plugins_manager.read_sources()
    _rehearse()
    _classify()


def _rehearse() -> None:
    """It compiles regular expressions, and lets Python specialize the code that makes tasks."""
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator

    with DAG("warm_up", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
        value, step = 0, task(lambda given: given, task_id="step")
        for number in range(4):
            (value := step(value)) >> BashOperator(task_id=f"bash{number}", bash_command="")
    for each in dag.tasks:
        each.normalize()
    templates.environment(dag).from_string("{{ lexer.call(name='word') }}")
    registered_dags.clear()


def _classify() -> None:
    """The first `isinstance` of each class against an abstract one walks all of that one's subclasses."""
    ours = (
        each
        for name, module in list(sys.modules.items())
        if name.startswith(("airflow.models", "airflow.operators", "airflow.utils.context"))
        for each in vars(module).values()
        if isinstance(each, type)
    )
    plain = (type(None), bool, int, float, str, bytes, list, tuple, dict, set, datetime)
    abstract = (abc.Mapping, abc.Sized, abc.Sequence, abc.Iterable, abc.Collection, os.PathLike)
    for kind, interface in itertools.product({*plain, *ours}, abstract):
        issubclass(kind, interface)


def list_folders() -> None:
    """Those on the path. Python lists one again when it changes, but never looks again for one that is missing."""
    importlib.util.find_spec("no module has this name")
    for folder in [folder for folder, finder in sys.path_importer_cache.items() if finder is None]:
        if folder.startswith(sandbox_paths.DISK):
            del sys.path_importer_cache[folder]
