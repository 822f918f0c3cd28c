"""The `airflow` command, as far as a task's script can use it."""

from __future__ import annotations

import argparse
import functools
import json
import sys
from pathlib import Path
from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.exceptions import AirflowException
from airflow.models.connection import Connection
from airflow.models.dagmodel import DagModel
from airflow.models.query import Query
from airflow.models.variable import Variable
from airflow.utils import timezone
from airflow.version import version
from dagyard_runner.host import HostError

_ABOUT = "In a task, Dagyard's airflow command has only these. For the rest, use the dagyard command or the REST API."
_AS_IN_AIRFLOW_1 = {"trigger_dag": ["dags", "trigger"], "list_dags": ["dags", "list"]}
_VARIABLE_FLAGS = {"-g": "get", "-s": "set", "-x": "delete", "-i": "import", "-e": "export"}


def _get(given: Any) -> None:
    default = {} if given.default is None else {"default_var": given.default}
    print(Variable.get(given.key, deserialize_json=given.json, **default))


def _set(given: Any) -> None:
    Variable.set(given.key, given.value, given.description, serialize_json=given.json)


def _import(given: Any) -> None:
    for key, value in dict(json.loads(Path(given.file).read_bytes())).items():
        Variable.set(key, value, serialize_json=not isinstance(value, str))


def _export(given: Any) -> None:
    text = json.dumps({each.key: each.val for each in _all(Variable)}, indent=4, sort_keys=True)
    print(text) if given.file == "-" else Path(given.file).write_text(text)


def _all(table: Any) -> list[Any]:
    return list(Query(table).all())


def _list(table: Any, name: str, given: Any) -> None:
    names = sorted(getattr(each, name) for each in _all(table))
    print(json.dumps([{name: each} for each in names]) if given.output == "json" else "\n".join(names))


def _trigger(given: Any) -> None:
    date = given.logical_date and timezone.parse(given.logical_date)
    print(trigger_dag(given.dag_id, given.run_id, given.conf, date).run_id)


def _connection(given: Any) -> None:
    print(Connection.get_connection_from_secrets(given.conn_id).get_uri())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("airflow", description=_ABOUT)
    top = parser.add_subparsers(required=True)
    top.add_parser("version").set_defaults(act=lambda _: print(version))
    groups = {name: top.add_parser(name).add_subparsers(required=True) for name in ("variables", "dags", "connections")}

    def command(words: str, act: Any, *names: str) -> argparse.ArgumentParser:
        group, name = words.split()
        (made := groups[group].add_parser(name)).set_defaults(act=act)
        for each in names:
            made.add_argument(*each.split(), action="store_true" if "--json" in each else "store")
        return made

    command("variables get", _get, "key", "-d --default", "-j --json")
    command("variables set", _set, "key", "value", "--description", "-j --json")
    command("variables delete", lambda given: Variable.delete(given.key), "key")
    command("variables import", _import, "file")
    command("variables export", _export, "file")
    command("dags trigger", _trigger, "dag_id", "-r --run-id --run_id", "-c --conf").add_argument(
        "-l", "-e", "--logical-date", "--exec-date", "--exec_date"
    )
    command("connections get", _connection, "conn_id")
    for group, table, name in (("variables", Variable, "key"), ("dags", DagModel, "dag_id")):
        listing = command(f"{group} list", functools.partial(_list, table, name))
        listing.add_argument("-o", "--output", choices=("plain", "table", "json"))
    return parser


def main() -> None:
    first, *rest = sys.argv[1:] or ["--help"]
    if first == "variables":
        spellings = _VARIABLE_FLAGS | {f"--{name}": name for name in _VARIABLE_FLAGS.values()}
        if rest and rest[0] in spellings:
            rest[0] = spellings[rest[0]]
    elif first not in ("version", "dags", "connections", "-h", "--help", *_AS_IN_AIRFLOW_1):
        sys.exit(f"airflow {first}: there is no such command here. It has variables, dags, connections and version.")
    given = _parser().parse_args([*_AS_IN_AIRFLOW_1.get(first, [first]), *rest])
    try:
        given.act(given)
    except (AirflowException, HostError, KeyError, OSError, ValueError) as error:
        sys.exit(f"airflow: {error.args[0] if isinstance(error, KeyError) else error}")
