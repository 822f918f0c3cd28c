"""Faults on one machine, one at a time."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support import PATIENCE, Server, command_line, http, until

DAGS = """
    if Variable.get("hang", None):
        Variable.set("importing", "yes")
        wait_for("import")

    def count(name):
        with open(f"/data/{name}", "a") as file:
            file.write("x")
        print("begun", flush=True)
        wait_for(name)
        return Path(f"/data/{name}").read_text()

    with DAG("once", schedule=None):
        task(count, task_id="work")("{{ run_id }}")
    with DAG("long", schedule=None):
        BashOperator(task_id="work", bash_command="echo begun; sleep 600")
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("own"), LEASE_SECONDS=8, METRICS_TOKEN="scraper") as server:
        yield server


@pytest.fixture
def project(own):
    until(own.healthy)
    (project := own.project().deploy(DAGS)).unpause("once")
    return project


@contextmanager
def frozen(server, words):
    (pid,) = server.pids(words) if words else [server.process.pid]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        if command_line(pid):
            os.kill(pid, signal.SIGCONT)


def kill(server, words):
    old = server.pids(words)
    os.kill(old[0], signal.SIGKILL)
    until(lambda: not any(map(command_line, old)))


@pytest.mark.parametrize("lost", ["redis-server", "dagyard worker"])
def test_pitfall_6_a_task_whose_message_is_lost_starts_and_uses_no_retry(own, project, lost):
    project.set("lost")
    with frozen(own, "dagyard worker"):
        run = project.trigger("once", dag_run_id="lost").wait_for("work", "scheduled")
        kill(own, lost)
    assert (run.succeeded().tries(), run.xcom("work")) == ({"work": 1}, "x")


@pytest.mark.parametrize("lost", ["dagyard worker", "bwrap"])
def test_pitfall_6_nor_does_one_that_was_claimed_and_had_not_begun(own, project, lost):
    project.set("claimed")
    project.pause("once")
    project.call("POST", "/dags/once/dagRuns", {"dag_run_id": "claimed"})
    own.shell(f"""
        from apps.deployments.models import DagFile
        DagFile._base_manager.filter(project__slug={project.slug!r}).update(reads={{}})
    """)  # So that only the task imports the file again.
    project.set("hang")
    run = project.first_run("once")
    until(lambda: project.variable("importing"))
    for pid in own.pids(lost):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    run.wait_for_log("work", "at the cost of no try")
    project.set("import")
    assert (run.succeeded().tries(), run.xcom("work")) == ({"work": 1}, "x")


def test_pitfall_7_messages_that_come_again_do_nothing_to_a_running_task(own, project):
    run = project.trigger("once", dag_run_id="again").wait_for_log("work", "begun")
    own.shell("""
        from dagyard.celery import wake_all
        for what in ["dispatch", "tick", "check_leases", "beat"] * 50:
            wake_all(what)
    """)
    project.set("again")
    assert (run.succeeded().tries(), run.xcom("work"), run.log("work").count("begun")) == ({"work": 1}, "x", 1)


def test_while_postgresql_is_down_callers_are_told_to_retry_and_probes_tell_the_parts_apart(own, project):
    (postmaster,) = own.pids("postgres -D")
    with frozen(own, None):  # Or it would be started again at once.
        os.kill(postmaster, signal.SIGINT)
        until(lambda: not command_line(postmaster))
        with ThreadPoolExecutor() as pool:
            probes = pool.map(lambda name: http().get(f"{own.url}/{name}").status_code, ("livez", "readyz", "healthz"))
            response = project.request("GET", "/dags")
            assert list(probes) == [200, 503, 503]
    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert "database does not answer" in response.json()["detail"]
    until(lambda: project.request("GET", "/dags").ok)


def test_runs_go_on_without_the_scheduler_and_pages_say_what_is_down(own, project):
    visitor = own.visitor()
    project.set("alone")
    with frozen(own, "dagyard scheduler"):
        run = project.trigger("once", dag_run_id="alone")
        until(lambda: "The scheduler is not running" in visitor.get(project.page).text)
        run.succeeded()
        with frozen(own, "dagyard worker"):
            until(lambda: "No worker is running" in visitor.get(project.page).text)
            assert not own.healthy()
    until(lambda: 'id="trouble"' not in visitor.get(project.page).text)


def test_metrics_take_their_token_and_count_what_ran(own, project):
    project.set("counted")
    project.run("once", dag_run_id="counted").succeeded()
    assert http().get(f"{own.url}/metrics").status_code == project.http.get(f"{own.url}/metrics").status_code == 403

    def scrape():
        text = http().get(f"{own.url}/metrics", headers={"Authorization": "Bearer scraper", "Host": "10.0.0.9"}).text
        assert project.slug not in text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {
            (each.name, *(value for name, value in each.labels.items() if name != "worker")): each.value
            for each in samples
        }

    found = until(lambda: (found := scrape()).get(("dagyard_tries_total", "success")) and found)
    assert found["dagyard_queue_wait_seconds_count",] >= 1
    assert (found["dagyard_up", "postgresql"], found["dagyard_outbox_waiting",], found["dagyard_worker_slots",]) == (
        1,
        0,
        256,
    )


@pytest.mark.slow
def test_a_worker_that_stays_frozen_is_replaced(own, project):
    project.set("thawed")
    with frozen(own, "dagyard worker"):
        project.run("once", dag_run_id="thawed").succeeded()
    assert "frozen for a minute" in own.output


def test_a_stop_takes_no_new_task_lets_one_finish_and_can_be_hurried(tmp_path):
    with Server(tmp_path, STOP_SECONDS=10 * PATIENCE) as server:
        project = server.project().deploy(DAGS)
        short, long = (
            project.trigger(dag_id, dag_run_id="first").wait_for_log("work", "begun") for dag_id in ("once", "long")
        )
        server.process.terminate()
        until(lambda: "for 2 running tasks" in server.output)
        late = project.trigger("once", dag_run_id="late")
        project.set("first")
        assert (short.succeeded().tries(), late.states()) == ({"work": 1}, {"work": "scheduled"})
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
    with server:
        project.set("late")
        assert (late.succeeded().tries(), long.wait().state) == ({"work": 1}, "failed")
        assert "its worker is shutting down" in long.log("work")
