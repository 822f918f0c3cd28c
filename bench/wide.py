"""Many tenants, much history and large data on a fresh Dagyard: python bench/wide.py [NAME …]"""

from __future__ import annotations

import itertools
import json
import statistics
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import gauges
from measuring import Figures, benchmark, main, milliseconds

import history
from support import Project, Server, code, says, until

SHAPES = """
    @task
    def add(n):
        return n + 1

    with DAG("mapped", schedule=None):
        task(lambda values: len(list(values)), task_id="count")(add.expand(n=task(lambda params: list(range(params["n"])), task_id="make")()))
    with DAG("chain", schedule=None):
        value = 0
        for _ in range(100):
            value = add(value)
"""


def sql(server: Server, statement: str) -> list[list[Any]]:
    return json.loads(
        server.shell(f"import json; from dagyard import db; print(json.dumps(db.query({statement!r}), default=float))")
    )


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def restart(server: Server) -> None:
    """Which leaves every project cold."""
    server.__exit__()
    server.__enter__()


def each_task(project: Project, dag_id: str, count: int, repeat: int) -> float:
    """By the run's own times, so that polling adds nothing."""
    runs = [project.get(project.run(dag_id, conf={"n": count}).succeeded().path) for _ in range(repeat)]
    return statistics.median(run["duration"] for run in runs) * 1000 / count


@benchmark
def growth(server: Server) -> Figures:
    project = server.project().deploy(SHAPES)
    project.run("chain")
    yield "ms a task, 100 in a chain", each_task(project, "chain", 100, 5)
    yield "ms a task, 100 mapped", each_task(project, "mapped", 100, 5)
    run = project.trigger("mapped", conf={"n": 10_000})
    until(lambda: run.state == "success", patience=600)
    yield "ms a task, 10,000 mapped", project.get(run.path)["duration"] / 10


@benchmark
def old(server: Server) -> Figures:
    """The same work before and after its project gets five million task instances of history."""
    project = server.project().deploy({"dags/old.py": code(history.SOURCE % (0, 1000)), "dags/new.py": code(SHAPES)})
    project.run("chain")
    for when in ("no history", "5 million task instances"):
        if when != "no history":
            with ThreadPoolExecutor(2) as pool:
                list(
                    pool.map(
                        lambda first: server.run("manage", "shell", "-c", history.filling(project, first, first + 249)),
                        (1, 251),
                    )
                )
            server.shell(
                "from django.db import connection; [connection.cursor().execute(each) for each in ('VACUUM ANALYZE', 'CHECKPOINT')]"
            )
        yield f"ms a task, 100 in a chain, {when}", each_task(project, "chain", 100, 7)
        yield f"ms a task, 100 mapped, {when}", each_task(project, "mapped", 100, 7)


@benchmark
def database(server: Server) -> Figures:
    """What a task costs PostgreSQL: alone in its transaction as in a chain, and sharing one as in a fan."""
    project = server.project().deploy(SHAPES)
    project.run("chain")
    facts = (
        "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database()), pg_current_xact_id()::text::bigint"
    )
    for dag_id, count, runs in (("chain", 100, 10), ("mapped", 1000, 1)):
        before, cpu = sql(server, facts)[0], gauges.cpu_seconds(server.pids("postgres"))
        each_task(project, dag_id, count, runs)
        yield f"{dag_id}: ms of PostgreSQL's CPU a task", gauges.cpu_seconds(server.pids("postgres")) - cpu
        for name, then, now in zip(
            ("bytes of WAL", "bytes stored", "commits"), before, sql(server, facts)[0], strict=True
        ):
            yield f"{dag_id}: {name} a task", (now - then) / 1000


_COPY = """
    from django.db import transaction
    from django.utils import timezone
    from django_scopes import scopes_disabled
    from apps.dags.models import Dag
    from apps.projects.models import Project

    def copy(row, **changes):
        fields = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
        return type(row).objects.create(**fields | {"id": None} | changes)

    with scopes_disabled():
        dags = list(Dag.objects.filter(project__slug=%r).select_related("project", "version__deployment"))
        for number in range(2000):
            with transaction.atomic():
                own = {"project_id": copy(dags[0].project, slug=f"idle{number}").pk}
                deployment = copy(dags[0].version.deployment, **own)
                for dag in dags:
                    new = copy(dag, **own, version_id=None, is_planned=False, check_at=None)
                    version = copy(dag.version, **own, dag_id=new.pk, deployment_id=deployment.pk)
                    Dag.objects.filter(pk=new.pk).update(version=version, check_at=timezone.now())
"""


@benchmark
def density(server: Server) -> Figures:
    """The rows of one deployed project are copied 2,000 times. Each copy is then scheduled, and listed by API."""
    first = server.project().deploy(
        history.SOURCE.replace("doc_md=", "is_paused_upon_creation=False, doc_md=") % (0, 5)
    )
    restart(server)

    def gauge() -> tuple[float, ...]:
        """Once the database's spare connections have closed."""
        time.sleep(35)
        everyone, ours = server.pids(""), [server.process.pid, *server.pids("dagyard "), *server.pids("gunicorn")]
        others = len([pid for pid in everyone if pid not in server.pids("postgres")])
        return (
            gauges.megabytes(set(ours) - set(server.pids("postgres"))),
            gauges.megabytes(server.pids("postgres")),
            others,
        )

    first.dag_ids()
    before = gauge()
    server.run("manage", "shell", "-c", textwrap.dedent(_COPY % first.slug))
    for number in range(2000):
        assert len(Project(server, "acme", f"idle{number}").dag_ids()) == 5
    until(lambda: sql(server, "SELECT count(*) FROM dags_dag WHERE check_at < now()") == [[0]], patience=600)
    server.close_shell()
    names = (
        "MB more in web, scheduler and worker",
        "MB more in PostgreSQL, mostly its cache",
        "more processes, but for its connections",
    )
    yield from zip(names, (now - then for now, then in zip(gauge(), before, strict=True)), strict=True)
    cpu = gauges.cpu_seconds(everyone := [server.process.pid, *server.pids("")])
    time.sleep(30)
    yield "% of a core, for the whole service", (gauges.cpu_seconds(everyone) - cpu) / 30 * 100


@benchmark
def hour(server: Server) -> Figures:
    """1,000 DAGs of 100 cold projects, in 50 organizations, are due in one second. Each task returns the time."""
    source = """
        with DAG("d%d", schedule="@once", start_date=datetime.fromisoformat(%r), is_paused_upon_creation=False):
            task(lambda: time.time(), task_id="clock")()
    """
    projects = [server.project(org=f"o{number // 2}") for number in range(100)]
    seconds = milliseconds(server.project().deploy, {f"dags/d{n}.py": says("hi", f"d{n}") for n in range(10)}) / 1000
    due = datetime.now(UTC) + timedelta(seconds=seconds * 100 + 15)
    files = {f"dags/d{n}.py": code(source % (n, due.isoformat())) for n in range(10)}
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda project: project.deploy(files), projects))
    restart(server)
    sql(server, "SELECT 1")
    time.sleep(due.timestamp() - time.time() + 10)
    until(lambda: time.sleep(2) or sql(server, "SELECT count(*) FROM runs_xcom") == [[1000]])
    starts = [
        (project, float(at) - due.timestamp()) for project, at in sql(server, "SELECT project_id, value FROM runs_xcom")
    ]
    yield "ms until the first task starts", min(at for _, at in starts) * 1000
    firsts = [min(at for _, at in own) for _, own in itertools.groupby(sorted(starts), lambda each: each[0])]
    yield "ms until every project has started one", max(firsts) * 1000
    yield "tasks that had started by then", sum(at <= max(firsts) for _, at in starts)
    yield "ms until the last task starts", max(at for _, at in starts) * 1000
    yield "MB in all, with 100 warm sandboxes", gauges.megabytes([server.process.pid, *server.pids("")])


@benchmark
def cold(server: Server) -> Figures:
    projects = [server.project().deploy({"dags/a.py": says("hi")}) for _ in range(9)]
    restart(server)
    times = [milliseconds(project.said) for project in projects]
    yield "ms from trigger to result, the first after a restart", times[0]
    yield "ms from trigger to result, median of 9 projects", statistics.median(times)


@benchmark
def sleepers(server: Server) -> Figures:
    project = server.project().deploy("""
        with DAG("sleepers", schedule=None, max_active_tasks=200):
            task(lambda n: time.sleep(5), task_id="sleep").expand(n=range(200))
    """)
    server.terms("acme", running_tasks=200)
    project.call("PATCH", "/pools/default_pool", {"slots": 200})
    before, run = gauges.megabytes(server.pids("")), project.trigger("sleepers")
    time.sleep(4)
    assert project.get(f"{run.path}/taskInstances", state="running", limit=1)["total_entries"] == 200
    yield "MB for each of 200 tasks that sleep 5 s", (gauges.megabytes(server.pids("")) - before) / 200
    yield "ms until all have ended", project.get(run.succeeded().path)["duration"] * 1000


@benchmark
def data(server: Server) -> Figures:
    project, visitor = server.project(), server.visitor()
    project.deploy("""
        import logging
        with DAG("text", schedule=None):
            task(lambda given: len(given), task_id="read")(task(lambda: os.urandom(25 * 2**20).hex(), task_id="t")())
        with DAG("rows", schedule=None):
            rows = task(lambda: [{"id": n, "name": f"customer {n}", "total": n / 8} for n in range(900_000)], task_id="t")
            task(lambda given: len(given), task_id="read")(rows())
        with DAG("prints", schedule=None):
            task(lambda: any(print("loaded row", n) for n in range(10**6)), task_id="t")()
        with DAG("bash", schedule=None):
            BashOperator(task_id="t", bash_command="seq -f 'loaded row %.0f' 1000000")
        with DAG("logs", schedule=None):
            task(lambda: any(logging.info("loaded row %d", n) for n in range(10**6)), task_id="t")()
    """)
    visitor.get(project.page)
    for dag_id, words, path in (
        ("text", "a 50 MB XCom of text, returned and read", "xcomEntries/return_value"),
        ("rows", "a 50 MB XCom of 900,000 dicts, returned and read", "xcomEntries/return_value"),
        ("prints", "a million lines by print", "logs/1"),
        ("bash", "a million lines from Bash", "logs/1"),
        ("logs", "a million lines by logging", "logs/1"),
    ):
        run = project.run(dag_id).succeeded()
        yield f"ms for {words}", project.get(run.path)["duration"] * 1000
        before = gauges.peak_megabytes(web := server.pids("gunicorn"))
        visitor.get(f"{run.page}/tasks/t").raise_for_status()
        url = f"{project.api}/v2{run.path}/taskInstances/t/{path}"
        assert (
            len(
                project.http.get(
                    url, headers={"Accept": "application/json" if "xcom" in path else "text/plain"}
                ).content
            )
            > 10**7
        )
        yield (
            "  MB more at the web process's peak, for its page and all of it by API",
            gauges.peak_megabytes(web) - before,
        )


@benchmark
def shopify(server: Server, minutes: int = 10) -> Figures:
    """10,000 DAGs of ten tasks in one project, each run every 96 minutes: 150,000 runs a day."""
    source = """
        for n in range(%d, %d):
            start = datetime.fromisoformat(%r) + timedelta(seconds=n * 7919 %% 10_000 * 0.576, minutes=-96)
            with DAG(f"d{n}", schedule=timedelta(minutes=96), start_date=start, is_paused_upon_creation=False):
                first, *middle, last = [task(lambda: 1, task_id=f"t{step}")() for step in range(10)]
                first >> middle[:4] >> middle[4] >> middle[5:] >> last
    """
    begins, visitor = datetime.now(UTC) + timedelta(seconds=75), server.visitor()
    project = server.project()
    files = {f"dags/f{n}.py": code(source % (n, n + 10, begins.isoformat())) for n in range(0, 10_000, 10)}
    yield "ms to deploy them", milliseconds(project.deploy, files)
    until(lambda: sql(server, "SELECT count(*) FROM dags_dag WHERE NOT is_planned AND NOT is_paused") == [[0]])
    yield "s to spare before the first is due", begins.timestamp() - time.time()
    time.sleep(max(0, begins.timestamp() - time.time()) + 2)
    times: dict[str, list[float]] = {
        path: [] for path in ("", "/dags", "/dags?show=failing", "/runs", "/tasks", "/dags/d0")
    }
    cpu = gauges.cpu_seconds(server.pids("")), time.monotonic()
    for path in itertools.takewhile(lambda _: time.time() < begins.timestamp() + minutes * 60, itertools.cycle(times)):
        times[path].append(milliseconds(lambda path=path: visitor.get(project.page + path).raise_for_status()))
        time.sleep(1)
    yield "% of a core", (gauges.cpu_seconds(server.pids("")) - cpu[0]) / (time.monotonic() - cpu[1]) * 100
    runs = sql(server, _LATENESS)
    assert {state for state, _ in runs} == {"success"}
    yield "runs, all of which succeeded", len(runs)
    yield "ms from due to its first task's start, 99th percentile", percentile([late for _, late in runs], 0.99) * 1000
    for path, own in times.items():
        yield f"ms for the page {path or '/'}, 95th percentile", percentile(own, 0.95)


_LATENESS = """
SELECT state, date_part('epoch', (SELECT min(started_at) FROM runs_taskinstance WHERE run_id = run.id) - run_after)
FROM runs_dagrun run WHERE run_after < now() - interval '3 s'
"""

if __name__ == "__main__":
    main()
