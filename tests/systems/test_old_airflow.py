"""Moving in from a real Airflow, which is installed, run and then served."""

import json
import math
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
import uv

from dagyard import config
from dagyard.embedded import toolchain
from support import PATIENCE, Run, code, descendants, http, moment, until

pytestmark = pytest.mark.usefixtures("networked")

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
DAYS = [TODAY - timedelta(days=back) for back in range(6, -1, -1)]
SOURCE = """
    for name in ("steady", "stuck", "resting"):
        with DAG(name, schedule="@daily", start_date=datetime.fromisoformat(%r), end_date=%s, catchup=True, max_active_runs=1):
            @task(depends_on_past=True)
            def work(dag, prev_start_date_success):
                assert dag.dag_id != "stuck"
                return prev_start_date_success.isoformat() if prev_start_date_success else None
            work()
"""


def source(days):
    return code(SOURCE % (DAYS[0].isoformat(), f"datetime.fromisoformat({DAYS[days - 1].isoformat()!r})"))


class Airflow:
    def __init__(self, version, home, port):
        self.major, self.home, self.url, self.processes = int(version[0]), home, f"http://127.0.0.1:{port}", []
        self.bin = config.cache_folder() / f"airflow-{version}/bin"
        if not (self.bin / "airflow").exists():
            tool = [uv.find_uv_bin(), "--quiet", "--system-certs"]
            subprocess.run(
                [*tool, "venv", "--clear", "--python", toolchain.ensure().python / "bin/python", self.bin.parent],
                check=True,
            )
            subprocess.run(
                [
                    *tool,
                    "pip",
                    "install",
                    "--compile-bytecode",
                    "--python",
                    self.bin.parent,
                    f"apache-airflow=={version}",
                ],
                check=True,
            )
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__PARALLELISM": "2",
            "CORE__FERNET_KEY": "",
            "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth",
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "mover:admin",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords"),
            "API__BASE_URL": self.url,
            "API_AUTH__JWT_SECRET": "x" * 64,
        }
        self.environment = {"PATH": f"{self.bin}:{os.environ['PATH']}", "AIRFLOW_HOME": str(home), "HOME": str(home)}
        self.environment |= {f"AIRFLOW__{name}": value for name, value in settings.items()}

    def run(self, command):
        done = subprocess.run(
            [self.bin / "airflow", *command.split()],
            env=self.environment,
            cwd=self.home,
            capture_output=True,
            text=True,
        )
        assert not done.returncode, done.stdout + done.stderr

    def start(self, command):
        with (self.home / "output").open("a") as log:
            options = {"env": self.environment, "stdout": log, "stderr": log}
            self.processes.append(subprocess.Popen([self.bin / "airflow", *command.split()], **options))

    def call(self, method, path, **body):
        session = http()
        with suppress(requests.ConnectionError):
            if self.major == 2:
                session.auth = "mover", "pw"
            else:
                token = session.post(f"{self.url}/auth/token", json={"username": "mover", "password": "pw"}).json()
                session.headers["Authorization"] = f"Bearer {token['access_token']}"
            response = session.request(method, f"{self.url}/api/v{self.major - 1}{path}", json=body or None)
            time.sleep(0.5)
            return response.ok and response.json()

    def runs(self, dag_id):
        return self.call("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"]


@pytest.fixture(params=["2.11.2", "3.4.1"])
def airflow(request, tmp_path, ports):
    airflow = Airflow(request.param, tmp_path, port := ports["airflow"])
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/d.py").write_text(source(3))
    (tmp_path / "passwords").write_text('{"mover": "pw"}')
    airflow.run("db migrate")
    try:
        if airflow.major == 2:
            airflow.run("users create -u mover -p pw -r Admin -f A -l Mover -e mover@example.com")
            airflow.start(f"webserver --hostname 127.0.0.1 --port {port} --workers 1")
        else:
            airflow.start(f"api-server --host 127.0.0.1 --port {port} --workers 1")
            airflow.start("dag-processor")
        airflow.start("scheduler --skip-serve-logs")
        yield airflow
    finally:
        for process in airflow.processes:
            for pid in (process.pid, *descendants(process.pid)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()


def bring(project, **body):
    path = f"/history-imports/{project.own('POST', '/history-imports', 202, **body)['id']}"
    return until(lambda: (found := project.own("GET", path))["status"] != "running" and found, "the import")


@pytest.mark.slow
def test_dags_go_on_where_they_were(server, airflow):
    def has(dag_id, *states):
        return [run["state"] for run in airflow.runs(dag_id)] == [*states]

    for name in ("steady", "stuck"):
        until(lambda name=name: airflow.call("PATCH", f"/dags/{name}", is_paused=False), "Airflow", 3 * PATIENCE)
    until(lambda: has("steady", *["success"] * 3) and has("stuck", "failed", "running"), "its runs", 3 * PATIENCE)
    project = server.project(airflow.major).deploy({"dags/d.py": source(5), "dags/new.py": code('dag = DAG("new")')})
    login = {"url": f"{airflow.url}/home", "user": "mover", "password": "pw", "paused": "move", "runs": 2}
    assert "refused the credentials" in bring(project, **login | {"password": "guess"})["failure"]

    report = bring(project, **login)["dags"]
    assert (report["steady"], report["resting"]) == (
        {"runs": 2, "is_paused": False, "problem": ""},
        {"runs": 0, "is_paused": True, "problem": ""},
    )
    assert ("has not ended" in report["stuck"]["problem"], "no such DAG" in report["new"]["problem"]) == (True, True)
    assert [airflow.call("GET", f"/dags/{name}")["is_paused"] for name in ("steady", "stuck")] == [True, False]
    runs = project.finished_runs("steady", 4)
    assert [(moment(run["logical_date"]), run["state"]) for run in runs] == [(day, "success") for day in DAYS[1:5]]
    assert moment(Run(project, "steady", runs[2]["dag_run_id"]).xcom("work")) == moment(
        airflow.runs("steady")[2]["start_date"]
    )

    airflow.call("PATCH", "/dags/stuck", is_paused=True)
    airflow.call("PATCH", f"/dags/stuck/dagRuns/{airflow.runs('stuck')[1]['dag_run_id']}", state="failed")
    airflow.call(
        "PATCH",
        f"/dags/stuck/dagRuns/{(last := airflow.runs('stuck')[1]['dag_run_id'])}/taskInstances/work",
        new_state="failed",
        **({"dry_run": False} if airflow.major == 2 else {}),
    )
    report = bring(project, **login)["dags"]
    assert (report["steady"], report["stuck"]["runs"]) == ({"runs": 0, "is_paused": False, "problem": ""}, 2)
    project.unpause("stuck")
    following = Run(project, "stuck", until(lambda: project.runs("stuck", state="running"))[0]["dag_run_id"])
    assert following.tries() == {"work": 0}, "it waits for the task that failed there"
    Run(project, "stuck", last).mark("work", "success")
    assert following.wait().tries() == {"work": 1}

    # Its own files come in, and ours go back.
    airflow.run('variables set table {"a":[1,"é"]}')
    airflow.run("connections add db --conn-uri postgres://me:p%2Fw@h:5432/s?sslmode=require")
    airflow.run("pools set slow 3 Slow")
    for kind, name in [
        ("variables", "1.json"),
        ("pools", "2.json"),
        *(("connections", f"3.{end}") for end in ("json", "yaml", "env")),
    ]:
        airflow.run(f"{kind} export {name}")
        items = project.http.post(
            f"{project.own_api}/import", files={"file": (name, (airflow.home / name).read_bytes())}
        ).json()["items"]
        assert {(item["kind"], item["effect"] == "skipped") for item in items} == {(kind, False)}
    assert (project.get("/pools/slow")["slots"], project.get("/connections/db")["port"]) == (3, 5432)
    project.set("from_dagyard", "yes")
    project.connect("from_dagyard", "http", host="yes")
    project.call("POST", "/pools", {"name": "from_dagyard", "slots": 1})
    for kind in ("variables", "connections", "pools"):
        (airflow.home / "back.json").write_bytes(project.http.get(f"{project.own_api}/export/{kind}").content)
        airflow.run(f"{kind} import back.json")
        assert airflow.call("GET", f"/{kind}/from_dagyard")


def test_what_is_not_an_airflow_changes_nothing(project, ports, web_api):
    assert (
        "Deploy the DAGs first"
        in project.own("POST", "/history-imports", 409, url=f"http://127.0.0.1:{web_api}", paused="keep")["detail"]
    )
    project.deploy('dag = DAG("d")')
    assert "cannot be reached" in bring(project, url=f"http://127.0.0.1:{ports['airflow']}", paused="copy")["failure"]
    assert "not as Airflow's API does" in bring(project, url=f"http://127.0.0.1:{web_api}", paused="copy")["failure"]
    assert (
        "private address"
        in project.own("POST", "/history-imports", 400, url=project.server.url, paused="keep")["detail"]
    )
    assert project.get("/dags/d")["is_paused"]


def test_a_dag_that_was_paused_there_by_an_import_that_broke_off_is_taken_over_by_the_next(project, ports):
    state = {"is_paused": False, "is_down": False, "goes_down": True}
    run = {
        "dag_run_id": "manual__1",
        "state": "success",
        "execution_date": DAYS[0].isoformat(),
        "conf": {"x": math.nan},
    }

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            runs = [] if "state=queued" in self.path else [run]
            body = state | {"dag_runs": runs, "task_instances": [], "total_entries": 1}
            status = 500 if state["is_down"] else 404 if "/v2/" in self.path else 200
            self.wfile.write(
                f"HTTP/1.0 {status} Said\r\nContent-Type: application/json\r\n\r\n{json.dumps(body)}".encode()
            )

        def do_PATCH(self):
            change = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.update({} if state["is_down"] else change | {"is_down": state["goes_down"]})
            self.do_GET()

    project.deploy('dag = DAG("d", schedule=None)')
    with ThreadingHTTPServer(("127.0.0.1", ports["airflow"]), Flaky) as old:
        threading.Thread(target=old.serve_forever, daemon=True).start()
        wish = {"url": f"http://127.0.0.1:{ports['airflow']}", "paused": "move"}
        assert "may now be paused there" in bring(project, **wish)["dags"]["d"]["problem"]
        state.update(is_down=False, goes_down=False)
        assert bring(project, **wish)["dags"]["d"] == {"runs": 1, "is_paused": False, "problem": ""}
        assert state["is_paused"]
        old.shutdown()
