"""Times a fresh Dagyard through its pages, API and commands: python bench/service.py [NAME …]"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import gauges
from measuring import Figures, benchmark, main, milliseconds

import history
from browsing import chromium, tab
from git_servers import GitServers
from receivers import Mailbox
from support import Project, Run, Server, code, free_port, http, moment, says, until

GIT_PORTS = {f"git_{scheme}": free_port() for scheme in ("http", "https", "ssh")}
MAIL_PORT = free_port()


@benchmark
def lateness(server: Server) -> Figures:
    """From a run's due time to the first line of its task's code."""
    source = """
        %s
        with DAG("due", schedule=timedelta(seconds=%d), start_date=datetime.fromisoformat(%r), catchup=True):
            task(lambda: time.time(), task_id="clock")()
    """
    for name, first_line, step, count in [
        ("warm", "", 2, 10),
        ("cold", "", 80, 1),  # Long enough for its sandbox to have ended.
        ("cold, file reads the clock", "datetime.now()", 80, 1),
    ]:
        project = server.project().deploy(source % (first_line, step, datetime.now(UTC).isoformat()))
        project.unpause("due")
        time.sleep(step * count + 1)
        runs = project.finished_runs("due", count)
        project.pause("due")
        started = [(Run(project, "due", run["dag_run_id"]).xcom("clock"), run["run_after"]) for run in runs]
        yield f"{name}, worst of {count}", max(at - moment(due).timestamp() for at, due in started) * 1000


@benchmark
def pages(server: Server) -> Figures:
    """The 95th percentile of 20 requests, in a project with 1,000 DAGs and a million task instances."""
    project, visitor = history.deploy(server.project(), 1000), server.visitor()
    history.fill(project, 1, 100)
    server.shell("from django.db import connection; connection.cursor().execute('VACUUM ANALYZE')")
    urls = {f"/{path}": f"{project.page}/{path}".rstrip("/") for path in history.PAGES}
    urls |= {
        f"API {path}": f"{project.api}/v2{path}"
        for path in (
            "/dags",
            "/dags/~/dagRuns",
            "/dags/dag_0003/dagRuns/~/taskInstances",
            "/dags/~/dagRuns/~/taskInstances",
        )
    }
    for name, url in urls.items():
        get = (project.http if "API" in name else visitor).get
        get(url).raise_for_status()
        yield name, sorted(milliseconds(get, url) for _ in range(20))[18]


@benchmark
def large(server: Server) -> Figures:
    """A DAG of 2,000 tasks, and a log of a million lines."""
    project, visitor = server.project(), server.visitor()
    run = project.deploy("""
        import random
        with DAG("large", schedule=None):
            tasks, chance = [BashOperator(task_id="loud", bash_command="seq 1000000")], random.Random(1)
            for n in range(1999):
                parents = chance.sample(tasks[-100:], min(2, len(tasks)))
                tasks.append(parents >> EmptyOperator(task_id=f"task_{n}"))
    """).run("large")
    with chromium() as browser, tab(browser, visitor) as page:
        page.goto(project.page)

        def open_graph() -> None:
            page.goto(f"{run.page}/graph")
            page.locator(".graph a").last.hover()

        yield "its graph in Chromium, until a task can be pointed at", milliseconds(open_graph)
    for name, url in {
        "graph": f"{run.page}/graph",
        "grid": f"{project.page}/dags/large",
        "run": run.page,
        "timeline": f"{run.page}/timeline",
        "log": f"{run.page}/tasks/loud",
    }.items():
        yield f"its {name}, median of 5", milliseconds(visitor.get, url, repeat=5)


@benchmark
def waiting(server: Server) -> Figures:
    """What 5,000 deferred time sensors cost the server, and another DAG."""
    project = server.project().deploy("""
        from airflow.sensors.time_delta import TimeDeltaSensorAsync
        with DAG("sleepers", schedule=None):
            TimeDeltaSensorAsync.partial(task_id="wait").expand(delta=[timedelta(days=1)] * 5000)
        with DAG("other", schedule=None):
            last = 0
            for _ in range(40):
                last = task(lambda n: n + 1, task_id="add")(last)
    """)
    yield "a chain of 40, alone", milliseconds(project.run, "other", repeat=5)
    run = project.trigger("sleepers")
    until(lambda: project.get(f"{run.path}/taskInstances", state="deferred", limit=1)["total_entries"] == 5000)
    time.sleep(10)

    before = gauges.cpu_seconds(server.pids(""))
    time.sleep(30)
    yield "% of a core while they wait", (gauges.cpu_seconds(server.pids("")) - before) / 30 * 100
    yield "a chain of 40, beside them", milliseconds(project.run, "other", repeat=5)


@benchmark
def packages(server: Server) -> Figures:
    """A chain of 40 tasks with and without large libraries, and deploying the project that has them."""
    chain = """
        %s
        with DAG("chain", schedule=None):
            def step(n):
                %s
                return n + 1
            value = 0
            for _ in range(40):
                value = task(step)(value)
    """
    imports = ["import pandas", "from airflow.providers.postgres.hooks.postgres import PostgresHook"]
    at_top, in_task = ("\n" + " " * indent for indent in (8, 16))
    for name, source in {
        "no library": chain % ("", ""),
        "pandas and PostgresHook at the top": chain % (at_top.join(imports), ""),
        "pandas and PostgresHook in each task": chain % ("", in_task.join(imports)),
    }.items():
        project = server.project()
        yield f"{name}, first deployment", milliseconds(project.deploy, source)
        yield f"{name}, next deployment", milliseconds(project.deploy, f"{source}    # edited")
        for _ in range(2):
            project.run("chain").succeeded()
        time.sleep(2)
        yield f"{name}, a task once warm", milliseconds(project.run, "chain", repeat=5) / 40


@benchmark
def push(server: Server) -> Figures:
    """From a webhook to the API listing the changed DAG, for a change to one file."""
    source = """
        from common import DEFAULTS
        with DAG("d%d", schedule="@daily", start_date=datetime(2024, 1, 1), description="%s", default_args=DEFAULTS):
            first, *rest = [BashOperator(task_id=f"t{n}", bash_command="true") for n in range(5)]
            first >> rest
    """
    with tempfile.TemporaryDirectory() as home, GitServers(Path(home), GIT_PORTS) as hosts:
        for count in (50, 500, 5000):
            files = {f"dags/team{n % 20}/d{n}.py": code(source % (n, "")) for n in range(count)}
            repository, project = hosts.repository(files | {"dags/common.py": "DEFAULTS = {}"}), server.project()
            git = project.own("PUT", "/git", url=repository.http)
            yield f"{count} files, the first sync", milliseconds(until, project.dag_ids)

            def wait(text: str, git: dict[str, str] = git, project: Project = project) -> None:
                http().post(git["webhook_url"], headers={"X-Gitlab-Token": git["webhook_secret"]})
                until(lambda: project.get("/dags/d0")["description"] == text)

            times = []
            for text in "abcde":
                repository.commit({"dags/team0/d0.py": code(source % (0, text))})
                time.sleep(count / 200)
                times.append(milliseconds(wait, text))
            yield f"{count} files, a push, median of 5", statistics.median(times)
            yield f"{count} files, a rollback", milliseconds(project.own, "POST", "/deployments/5/activate")
            target = ["--url", server.url, "--token", server.tokens["acme"], "--project", f"acme/{project.slug}"]
            yield f"{count} files, dagyard deploy", milliseconds(server.run, "deploy", repository.folder, *target)
            page = f"{project.page}/deployments/7"
            yield f"{count} files, the deployment's page", milliseconds(server.visitor().get, page, repeat=5)


@benchmark
def slas(server: Server) -> Figures:
    """From each of 1,000 SLAs' due time to its mail reaching the server. They fall due evenly over some seconds."""
    source = """
        for n in range(%d):
            with DAG(f"d{n}", schedule="@once", start_date=datetime.fromisoformat(%r), is_paused_upon_creation=False):
                sla = timedelta(seconds=60 + %f + n * %f)
                TimeDeltaSensorAsync(task_id="wait", delta=timedelta(days=1), sla=sla, email="team@example.com")
    """
    source = "\n        from airflow.sensors.time_delta import TimeDeltaSensorAsync" + source
    for seconds, tenants in ((60, 1), (10, 10), (0, 10)):
        start, each, due = datetime.now(UTC).isoformat(), 1000 // tenants, {}
        with Mailbox(MAIL_PORT) as mailbox:
            projects = [server.project(org=f"o{seconds}") for _ in range(tenants)]
            for place, project in enumerate(projects):
                project.deploy(source % (each, start, place * seconds / 1000, seconds / each))
            until(lambda mails=mailbox.mails: len(mails) >= 1000, patience=300)
        for project in projects:
            for offset in range(0, each, 100):
                for miss in project.own("GET", f"/sla-misses?offset={offset}")["sla_misses"]:
                    due[f"{project.slug}] wait of {miss['dag_id']} missed its SLA"] = moment(miss["due_at"])
        late = [mail.arrived_at - due.pop(mail["Subject"].partition("/")[2]).timestamp() for mail in mailbox.mails]
        yield f"due over {seconds} s, median", statistics.median(late) * 1000
        yield f"due over {seconds} s, worst", max(late) * 1000


@benchmark
def fairness(server: Server) -> Figures:
    """A one-task run, from its trigger to its end, while another organization has 10,000 tasks ready."""
    source = """
        with DAG("flood", schedule=None, max_active_tasks=1000, max_active_runs=100):
            task(lambda n: %s, task_id="t").expand(n=range(%d))
    """
    for name, work, runs in (("short tasks", "n", 1), ("100 runs", "n", 100), ("spinning", "sum(range(10**11))", 1)):
        small = [server.project(org="small").deploy({"dags/a.py": says("hi")}) for _ in range(5)]
        large = server.project(org="large").deploy(source % (work, 13_000 // runs))
        for number in range(runs):
            large.call("POST", "/dags/flood/dagRuns", {"dag_run_id": str(number)})
        large.unpause("flood")
        ready = partial(large.get, "/dags/flood/dagRuns/~/taskInstances", state="scheduled", limit=1)
        until(lambda ready=ready: ready()["total_entries"] > 10_000)
        yield f"beside {name}, worst of 10", max(milliseconds(project.said) for project in small * 2)
        yield f"beside {name}, still ready", ready()["total_entries"]
        large.pause("flood")


@benchmark
def features(server: Server) -> Figures:
    """Milliseconds for each of some units of work, at two sizes."""
    source = """
        from airflow.models import BaseOperator
        from airflow.sensors.python import PythonSensor
        from airflow.triggers.file import FileTrigger
        class Defer(BaseOperator):
            def execute(self, context):
                self.defer(trigger=FileTrigger("/data/go", poke_interval=0.2), method_name="resume")
            def resume(self, context, event):
                return event
        N = %d
        with DAG("reschedules", schedule=None):
            poke = lambda ti: ti.reschedules >= 1
            PythonSensor.partial(task_id="t", python_callable=poke, mode="reschedule").expand(poke_interval=[0.01] * N)
        with DAG("deferrals", schedule=None):
            for n in range(N):
                Defer(task_id=f"t{n}")
        with DAG("make", schedule=None):
            BashOperator(task_id="t", bash_command="touch /data/go")
    """
    link = """
        from airflow import Dataset
        with DAG(f"link{(n := %d)}", schedule=[Dataset(f"d{n}")] if n else None, is_paused_upon_creation=False):
            task(lambda: 1, task_id="t", outlets=[Dataset(f"d{n + 1}")])()
    """
    daily = """
        with DAG("daily", schedule="@daily", start_date=datetime(2020, 1, 1), end_date=datetime(2021, 1, 1), catchup=False):
            task(lambda: 1, task_id="t")()
    """
    for size in (20, 200):
        files = {f"dags/link{n}.py": code(link % n) for n in range(size)}
        project = server.project().deploy(files | {"dags/waits.py": code(source % size), "dags/daily.py": code(daily)})
        sensors = milliseconds(lambda project=project: project.run("reschedules").succeeded())
        yield f"{size} sensors that reschedule once, each", sensors / size

        def defer(project: Project = project, size: int = size) -> None:
            run = project.trigger("deferrals")
            until(lambda: project.get(f"{run.path}/taskInstances", state="deferred")["total_entries"] == size)
            project.trigger("make")
            run.succeeded()

        def follow_assets(project: Project = project, size: int = size) -> None:
            project.trigger("link0")
            project.finished_runs(f"link{size - 1}", 1)

        def run_dates(path: str, body: dict[str, object], project: Project = project, size: int = size) -> None:
            project.call("POST", path, body)
            until(lambda: project.get("/dags/daily/dagRuns", state="success", limit=1)["total_entries"] >= size)
            until(lambda: not project.runs("daily", state=["queued", "running"]))

        yield f"{size} tasks deferred to a trigger and resumed, each", milliseconds(defer) / size
        yield f"{size} DAGs chained by assets, each", milliseconds(follow_assets) / size
        project.unpause("daily")
        dates = {
            "from_date": "2020-01-01T00:00:00Z",
            "to_date": (moment("2020-01-01T00:00:00Z") + timedelta(size - 1)).isoformat(),
        }
        yield (
            f"a backfill of {size} runs, each",
            milliseconds(run_dates, "/backfills", {"dag_id": "daily", **dates}) / size,
        )
        again = {"dry_run": False, "only_failed": False}
        yield (
            "clearing them and running them again, each",
            milliseconds(run_dates, "/dags/daily/clearTaskInstances", again) / size,
        )


@benchmark
def commands(server: Server) -> Figures:
    yield "dagyard --help", milliseconds(server.run, "--help", repeat=3)
    yield (
        "dagyard admin sign-in-link",
        milliseconds(server.run, "admin", "sign-in-link", "--email", "owner@localhost", repeat=3),
    )
    project = history.deploy(server.project(), 100)
    target = ["--url", server.url, "--token", server.tokens["acme"], "--project", f"acme/{project.slug}"]
    project.unpause("dag_0001")
    for line in (
        "dags list",
        "dags trigger dag_0001 --wait",
        "runs list",
        "tasks list dag_0001",
        "tasks test dag_0001 t0",
        "variables set a b",
        "pools list",
    ):
        yield f"dagyard {line}", milliseconds(server.run, *line.split(), *target, repeat=5)
    server.__exit__()
    yield "dagyard up, until healthy", milliseconds(server.__enter__)


if __name__ == "__main__":
    main(EGRESS_ALLOW=f"127.0.0.1:{GIT_PORTS['git_http']}", EMAIL_URL=f"smtp://127.0.0.1:{MAIL_PORT}")
