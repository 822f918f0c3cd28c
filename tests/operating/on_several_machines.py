"""These share one cluster, and run in order."""

import json
import signal

import pytest

import chaos
from cluster import Cluster
from support import Project, Run, Server, until

QUEUED = """
    with DAG("queued", schedule=None):
        first = task(lambda: Path("/data/passed").write_text("x" * 300_000) and "y" * 300_000, task_id="first")()
        task(lambda given: print(given) or len(given + Path("/data/passed").read_text()), task_id="second", queue="big")(first)
    with DAG("slow", schedule=None):
        BashOperator(task_id="wait", retries=20, retry_delay=0, bash_command="{% if ti.try_number == 1 %} sleep 4242 {% endif %} ")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = [("--except-queue", "big"), ("--except-queue", "big")]
    settings = {"LEASE_SECONDS": 5, "LOG_FORMAT": "json", **chaos.SETTINGS}
    with Cluster(tmp_path_factory.mktemp("cluster"), options, **settings) as running:
        yield running


@pytest.fixture(scope="module")
def project(cluster):
    return cluster.project().deploy(QUEUED)


def test_a_task_waits_for_a_worker_of_its_queue_which_fetches_all_it_needs(cluster, project):
    run = project.trigger("queued", dag_run_id="kept").wait_for("second", "scheduled")
    assert "no running worker takes tasks of its queue “big”" in cluster.visitor().get(run.page).text
    cluster.start_worker(3, "--queue", "big")
    assert run.succeeded().xcom("second") == 600_000
    assert "the queues big" in cluster.run("admin", "status").stdout
    (worker := cluster.processes.pop("worker 3")).send_signal(signal.SIGTERM)
    assert worker.wait() == 0


def test_a_run_ends_on_one_worker_while_the_other_stays_cut_off(cluster, project):
    run = project.trigger("slow")
    (number,) = until(lambda: [number for number in (1, 2) if cluster.pids("sleep 4242", f"worker {number}")])
    cluster.cut_off(number)
    assert run.succeeded().tries()["wait"] > 1
    assert "worker stopped answering" in run.log("wait")
    assert not cluster.pids("sleep 4242")
    cluster.cut_off(number, "del")


def test_every_promise_holds_through_one_fault_of_each_kind(cluster):
    assert chaos.inject(cluster, count=14, seed=1, longest=7)["tries that died"] > 0


def test_each_line_of_their_output_is_json(cluster):
    lines = [json.loads(line) for line in cluster.output.splitlines()]
    assert {"dag": "queued", "task": "second", "state": "success"}.items() <= next(
        each for each in lines if each.get("task") == "second"
    ).items()


def test_a_backup_of_s3_and_an_outside_database_opens_on_one_machine(cluster, project, tmp_path):
    cluster.run("admin", "backup", tmp_path / "backup", "--with-keys")
    server = Server(tmp_path, command=cluster.command)
    server.run("admin", "restore", tmp_path / "backup")
    with server:
        server.tokens = cluster.tokens
        run = Run(Project(server, "acme", project.slug), "queued", "kept")
        assert (run.xcom("first"), run.log("second").count("y") >= 300_000) == ("y" * 300_000, True)
