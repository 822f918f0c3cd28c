"""The DAGs that introductions to Airflow teach, in tests/articles."""

import json
from pathlib import Path

import pytest

from support import Project, files_in

CONTEXT_OF_1_10 = """dag ds next_ds next_ds_nodash prev_ds prev_ds_nodash ds_nodash ts ts_nodash ts_nodash_with_tz
yesterday_ds yesterday_ds_nodash tomorrow_ds tomorrow_ds_nodash END_DATE end_date dag_run run_id execution_date
prev_execution_date next_execution_date latest_date macros params tables task task_instance ti task_instance_key_str
conf test_mode var inlets outlets"""


@pytest.fixture(scope="module")
def articles(server, web_api):
    project = server.project(dialect=None)
    project.set("prices_url", f"http://127.0.0.1:{web_api}/price?ids=bitcoin")
    project.set("tips_settings", json.dumps({"tables": ["orders", "refunds"]}))
    project.call("POST", "/connections", {"connection_id": "chat", "conn_type": "http", "password": "xoxb-12345"})
    return project.deploy(files_in(Path(__file__).parent.parent / "articles"))


def oldest_run(project, dag_id):
    """Of a DAG that has years to catch up on."""
    run = project.first_run(dag_id).wait()
    project.pause(dag_id)
    return run


@pytest.mark.usefixtures("networked")
@pytest.mark.parametrize("dag_id", ["classic_prices", "taskflow_prices"])
def test_prices_from_a_web_api(articles, dag_id):
    run = articles.first_run(dag_id).wait()
    assert set(run.states().values()) == {"success"}
    assert "INFO - Keeping 64000.5, which moved -1.25" in run.log("keep")


def test_tips(articles):
    run = articles.run("tips")
    assert run.states() == dict.fromkeys(["start", "copy_orders", "copy_refunds", "levels", "context"], "success")
    assert run.xcom("levels") == "dag defaults task orders"
    seen = run.xcom("context")
    assert set(CONTEXT_OF_1_10.split()) <= set(seen.pop("keys"))
    assert seen == {"token_length": 10, "owner": "warehouse"}


@pytest.mark.parametrize(
    ("dag_id", "tasks"), [("only_bash", "roll"), ("only_python", "greet"), ("combined", "greet roll tell")]
)
def test_operators_every_minute(articles, dag_id, tasks):
    run = oldest_run(articles, dag_id)
    assert run.run_id == "scheduled__2023-02-13T05:12:00+00:00"
    assert run.states() == dict.fromkeys(tasks.split(), "success")
    assert "roll" not in tasks or run.xcom("roll").isdigit()
    assert "greet" not in tasks or "Hello from Python.\n" in run.log("greet")


def test_primer(articles):
    run = oldest_run(articles, "primer")
    assert {name for name, state in run.states().items() if state != "success"} == {"old"}
    assert run.xcom("quoted") == "It's going well!"
    assert run.log("squared") == "100\n"
    assert run.xcom("one_report") == "making a.pdf for 2021-03-01"
    assert "\nmaking a.pdf after 20210228 in primer" in run.log("many_reports")
    assert run.xcom("many_reports").startswith("making b.pdf")


def test_a_rescheduled_sensor_then_a_script(articles):
    run = articles.first_run("report").wait_for("arrived", "up_for_reschedule")
    articles.run("shell", conf={"command": "touch /data/needed.csv"})
    run.wait()
    articles.pause("report")
    assert run.xcom("write") == "report for 2020-02-20"
    assert run.tries() == {"arrived": 1, "write": 1}
    assert run.log("arrived").count("Looking for /data/needed.csv") > 1


def test_coffee_on_a_sunday(articles):
    run = articles.trigger("coffee", logical_date="2021-01-03T00:00:00Z").wait_for_log("low", "Looking for")
    articles.run("shell", conf={"command": "mkdir -p /home/kitchen && touch /home/kitchen/low.tmp"})
    assert {name: state for name, state in run.wait().states().items() if state != "success"} == {"remind": "skipped"}
    assert run.xcom("load") == {"coffees": ["kenya", "sumatra"]}
    assert articles.run("shell", conf={"command": "ls /home/kitchen | wc -l"}).xcom("run") == "0"
    assert articles.get("/connections")["total_entries"] == 1  # fs_default is implied.


def test_the_examples_that_a_first_start_deploys(server):
    examples = Project(server, "local", "examples")
    assert examples.dag_ids() == ["branch_and_retry", "daily_sales", "heartbeat"]
    sales = examples.first_run("daily_sales").wait()
    assert "north: 430.50\nsouth: 98.25\nwest: 246.50\n" in sales.log("report")
    retried = examples.run("branch_and_retry", conf={"full": True})
    assert (retried.state, retried.tries()) == ("success", {"choose": 1, "full_load": 2, "quick_load": 0, "done": 1})
    beat = examples.first_run("heartbeat").wait()
    examples.pause("heartbeat")
    assert beat.xcom("report").endswith("beat 10 of 10")
