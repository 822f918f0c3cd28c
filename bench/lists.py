"""Times the list calls of Dagyard and of real Airflow on the same history: python bench/lists.py

Each has 100 DAGs, 10,000 runs and 100,000 task instances in the same release of PostgreSQL. Airflow runs only its API
server, with one worker. The first run installs it.
"""

from __future__ import annotations

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import psycopg
import requests
import uv

import history
from dagyard import config
from dagyard.embedded import toolchain
from dagyard.embedded.supervisor import Part
from support import Server, code, free_port, http, until

AIRFLOW = "3.4.1"
DAGS, RUNS_OF_A_DAG, REPEAT = 100, 100, 11
CALLS = [
    "/dags?limit=100",
    "/dags?limit=100&tags=team3",
    "/dags/~/dagRuns?limit=100",
    "/dags/~/dagRuns?limit=100&state=failed&order_by=-start_date",
    "/dags/dag_0003/dagRuns?limit=100",
    "/dags/dag_0003/dagRuns/run1/taskInstances",
    "/dags/dag_0003/dagRuns/~/taskInstances?limit=100",
    "/dags/~/dagRuns/~/taskInstances?limit=100",
    "/dags/~/dagRuns/~/taskInstances?limit=100&state=failed",
    "/dags/~/dagRuns/~/taskInstances?limit=100&order_by=-start_date",
]
Api = tuple[requests.Session, str]

# The rows that `history.fill` gives Dagyard.
FILL = """
WITH runs AS (
    INSERT INTO dag_run (dag_id, created_dag_version_id, run_id, run_type, triggered_by, state, logical_date,
        data_interval_start, data_interval_end, run_after, conf, queued_at, start_date, end_date, created_at,
        updated_at, log_template_id)
    SELECT dag_id, id, 'run' || n, 'scheduled', 'TIMETABLE',
        CASE WHEN (n + place) %% 7 = 0 OR n = 1 THEN 'failed' ELSE 'success' END,
        at, at, at, at, '{}', at, at, at + interval '100 s', at, at, (SELECT max(id) FROM log_template)
    FROM generate_series(1, %(runs)s) n, (SELECT *, rank() OVER (ORDER BY dag_id) AS place FROM dag_version) version,
        LATERAL (SELECT '2024-01-01'::timestamptz + n * interval '1 h' AS at) moment
    ORDER BY n, dag_id RETURNING *
)
INSERT INTO task_instance (id, dag_id, run_id, dag_version_id, task_id, task_display_name, state, operator, pool,
    pool_slots, queue, priority_weight, max_tries, try_number, hostname, unixname, executor_config, start_date,
    end_date, duration, updated_at)
SELECT uuidv7(), dag_id, run_id, created_dag_version_id, 't' || step, 't' || step,
    CASE WHEN step = 9 THEN state ELSE 'success' END, 'EmptyOperator', 'default_pool', 1, 'default', 1, 0, 1, '', '',
    '\\x80057d942e', start_date + step * interval '10 s', start_date + step * interval '10 s' + interval '5 s',
    5, end_date
FROM runs, generate_series(0, 9) step ORDER BY id, step
"""


def installed() -> Path:
    home = config.cache_folder() / f"airflow-{AIRFLOW}-postgres"
    if not (home / "bin/airflow").exists():
        tool, python = [uv.find_uv_bin(), "--quiet", "--system-certs"], toolchain.ensure().python / "bin/python"
        subprocess.run([*tool, "venv", "--clear", "--python", python, home], check=True)
        packages = f"apache-airflow[postgres]=={AIRFLOW}", "psycopg2-binary"
        subprocess.run([*tool, "pip", "install", "--compile-bytecode", "--python", home, *packages], check=True)
    return home / "bin/airflow"


def start(stack: ExitStack, command: list[Any], **options: Any) -> None:
    (part := Part(str(command[0]), ["/bin/sh", "-c", 'exec "$@" >/dev/null 2>&1', "sh", *command], **options)).start()
    stack.callback(part.finish_off)
    stack.callback(part.signal, part.stop_signal)


def postgres(stack: ExitStack, data: Path, port: int) -> psycopg.Connection[Any]:
    programs = toolchain.ensure().programs
    initdb = [programs / "initdb", "-D", data, "-U", "airflow", "-A", "trust", "-E", "UTF8", "--locale=C"]
    Part("initdb", initdb, not_as_root=True, is_quiet=True).run()
    command = [programs / "postgres", "-D", data, "-p", str(port), "-h", "127.0.0.1", "-k", "", "-c", "jit=off"]
    start(stack, command, not_as_root=True, stop_signal=signal.SIGINT)

    def connect() -> psycopg.Connection[Any] | None:
        with suppress(psycopg.OperationalError):
            return psycopg.connect(host="127.0.0.1", port=port, user="airflow", dbname="postgres", autocommit=True)
        return None

    return stack.enter_context(until(connect, "PostgreSQL"))


@contextmanager
def airflow(home: Path) -> Iterator[Api]:
    program, port, database_port = installed(), free_port(), free_port()
    settings = {
        "DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://airflow@127.0.0.1:{database_port}/postgres",
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
    }
    environment = {"PATH": f"{program.parent}:{os.environ['PATH']}", "AIRFLOW_HOME": str(home), "HOME": str(home)}
    environment |= {f"AIRFLOW__{name}": value for name, value in settings.items()}
    (home / "dags").mkdir(parents=True)
    (home / "dags/all.py").write_text(code(history.SOURCE % (0, DAGS)))
    with ExitStack() as stack:
        database = postgres(stack, home / "postgres", database_port)
        for command in ("db migrate", "dags reserialize"):
            subprocess.run([program, *command.split()], env=environment, check=True, stdout=subprocess.DEVNULL)
        serve = [program, "api-server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        start(stack, ["env", "-i", *map("=".join, environment.items()), *serve])
        database.execute(FILL, {"runs": RUNS_OF_A_DAG})
        database.execute("VACUUM ANALYZE")
        session, url = http(), f"http://127.0.0.1:{port}"

        def token() -> str | None:
            with suppress(requests.ConnectionError):
                return session.get(f"{url}/auth/token").json()["access_token"]
            return None

        session.headers["Authorization"] = f"Bearer {until(token, 'the API server')}"
        yield session, f"{url}/api/v2"


@contextmanager
def dagyard(folder: Path) -> Iterator[Api]:
    with Server(folder) as server:
        history.fill(project := history.deploy(server.project(), DAGS), 1, RUNS_OF_A_DAG)
        server.shell("from django.db import connection; connection.cursor().execute('VACUUM ANALYZE')")
        yield project.http, f"{project.api}/v2"


def measure(api: Api, call: str) -> tuple[float, int]:
    """The median in milliseconds, after one call to warm up, and how many rows the reply had."""
    (session, url), times = api, []
    for _ in range(REPEAT + 1):
        began = time.monotonic()
        response = session.get(url + call)
        times.append((time.monotonic() - began) * 1000)
        response.raise_for_status()
    return statistics.median(times[1:]), next(len(each) for each in response.json().values() if isinstance(each, list))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, airflow(Path(name, "airflow")) as theirs, dagyard(Path(name)) as ours:
        print(f"{'Median ms of GET':66}{'rows':>5}{'Dagyard':>9}{'Airflow':>9}{'ratio':>7}")
        for each in CALLS:
            (fast, rows), (slow, their_rows) = measure(ours, each), measure(theirs, each)
            assert rows == their_rows, f"{each} gives {rows} rows here and {their_rows} there"
            print(f"{each:66}{rows:5}{fast:9.1f}{slow:9.1f}{slow / fast:7.1f}", flush=True)
