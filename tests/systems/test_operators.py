"""The same DAGs on today's providers, where old names are adapted, and on the releases that had those names."""

import json

import pytest

from support import ROOT, code, files_in, until

OLD = "postgres==5.14.0 mysql==5.7.4 sqlite==3.9.1 http==4.13.3 slack==7.3.2 amazon==8.29.0"
DAY = {"logical_date": "2024-05-06T00:00:00Z"}


@pytest.fixture(scope="module", params=["newest", pytest.param("old", marks=pytest.mark.slow)])
def project(request, server, ports, postgres, mysql, s3, web):
    files = {f"dags/{name}": content for name, content in files_in(ROOT / "tests/systems/operators").items()}
    if request.param == "old":
        files["requirements.txt"] = "\n".join(f"apache-airflow-providers-{pin}" for pin in OLD.split())
    project = server.project()
    packages = (deployment := project.deploy(files, clean=False))["packages"]
    assert not deployment["errors"]
    for name, version in (pin.split("==") for pin in OLD.split()):
        assert (packages[f"apache-airflow-providers-{name}"] == version) == (request.param == "old"), packages
    project.connect("warehouse", "postgres", **postgres)
    project.connect("shop", "mysql", **mysql)
    project.connect("aws_default", "aws", **s3)
    project.connect("api", "http", host="127.0.0.1", port=ports["web"])
    project.connect("slack", "slackwebhook", password=f"http://127.0.0.1:{ports['web']}/slack/hook/{project.slug}")
    return project


def test_postgres(project):
    run = project.run("postgres", **DAY).succeeded()
    assert run.xcom("read", map_index=0) == [[1, "2024-05-05"], [2, "2024-05-06"]]
    assert (run.xcom("other"), run.xcom("hook")) == ([["other", "x"]], [[[2]], ["other"]])


def test_mysql(project):
    run = project.run("mysql").succeeded()
    assert run.xcom("hook") == ["Rex", "Zoë"]
    assert [run.xcom(name)["__data__"] for name in ("other", "count")] == [[["other"]], [[2]]]


def test_sqlite(project):
    assert project.run("sqlite").succeeded().xcom("read") == [[7]]


def test_http(project, web):
    assert project.run("http", **DAY).succeeded().xcom("call") == "/orders/2024-05-06"
    assert web[-3:] == [("GET", "/ready", ""), ("GET", "/ready", ""), ("POST", "/orders/2024-05-06", "a=1")]


def test_a_slack_alert_on_failure(project, web):
    run = project.run("slack")
    (body,) = [body for _, path, body in web if path == f"/slack/hook/{project.slug}"] or [run.log("fails")]
    assert json.loads(body)["text"] == "fails failed: The command exited with code 4."


def test_s3(project):
    assert project.run("s3").succeeded().xcom("get") == "a,b"


def test_airflow_3_code_defers_notifies_and_stores_objects(server, ports, web, s3):
    project = server.project(3)
    project.connect("api", "http", host="127.0.0.1", port=ports["web"])
    project.connect(
        "slack",
        "slack",
        password="xoxb-not-real",
        extra=json.dumps({"base_url": f"http://127.0.0.1:{ports['web']}/slack/api/"}),
    )
    project.connect("lake", "aws", **s3)
    project.deploy("""
        from airflow.providers.http.operators.http import HttpOperator
        from airflow.providers.slack.notifications.slack import SlackNotifier
        from airflow.sdk import ObjectStoragePath
        base = ObjectStoragePath("s3://lake@objects/")
        with DAG("dag", on_success_callback=SlackNotifier(slack_conn_id="slack", text="{{ dag.dag_id }} is done", channel="#data")):
            HttpOperator(task_id="call", http_conn_id="api", endpoint="later", deferrable=True)
            @task
            def write():
                import pandas
                base.mkdir(exist_ok=True)
                (path := base / "day" / "a.txt").write_text("hello")
                return {"path": path, "frame": pandas.DataFrame({"n": [1, 2]}, index=["x", "y"])}
            @task
            def read(made):
                made["path"].copy(ObjectStoragePath("file:///tmp/a.txt"))
                return [Path("/tmp/a.txt").read_text(), [each.key for each in base.rglob("*.txt")], made["frame"].n.sum(), made["frame"].index[1]]
            read(write())
    """)
    run = project.run("dag").succeeded()
    assert (json.loads(run.xcom("call"))["path"], run.xcom("read")) == ("/later", ["hello", ["day/a.txt"], 3, "y"])
    assert "Deferred" in run.log("call")
    assert "dag is done" in until(lambda: [body for _, path, body in web if path == "/slack/api/chat.postMessage"])[0]


def test_airflow_1_10s_slack_arguments_get_a_release_that_takes_them(server, ports, web):
    project = server.project().deploy("""
        from airflow.contrib.operators.slack_webhook_operator import SlackWebhookOperator
        from airflow.hooks.base_hook import BaseHook
        with DAG("dag", schedule_interval=None):
            @task
            def alert(**context):
                token = BaseHook.get_connection("slack").password
                SlackWebhookOperator(task_id="x", http_conn_id="slack", webhook_token=token, message="old style").execute(context)
            alert()
    """)
    project.connect("slack", "http", host=f"http://127.0.0.1:{ports['web']}/slack/hook", password="/T00/B00/secret")
    project.run("dag").succeeded()
    assert (web[-1][1], json.loads(web[-1][2])["text"]) == ("/slack/hook/T00/B00/secret", "old style")


def test_docker_uses_the_engine_that_the_tenant_names_and_never_the_hosts(server, docker):
    project = server.project().deploy(
        {
            "dags/dag.py": code(f"""
        from airflow.providers.docker.operators.docker import DockerOperator
        with DAG("dag", schedule=None, default_args={{"image": "localhost/python", "mount_tmp_dir": False, "network_mode": "none"}}):
            DockerOperator(task_id="by_url", docker_url="{docker}", command=["bash", "-c", "echo {{{{ ds }}}}"])
            DockerOperator(task_id="socket", docker_url="unix://var/run/docker.sock", command=["bash", "-c", "echo moved"])
            @task.docker
            def double(n):
                import os
                return [n * 2, os.path.exists("/opt/airflow")]
            double(21)
    """)
        }
    )
    run = project.run("dag", **DAY)
    assert run.states() == {"by_url": "success", "socket": "failed", "double": "failed"}, run.log("by_url")
    assert "set DOCKER_HOST" in run.tasks()["socket"]["state_reason"]
    project.setenv(DOCKER_HOST=docker)
    run.clear(only_failed=True).succeeded()
    assert [run.xcom(name) for name in ("by_url", "socket", "double")] == ["2024-05-06", "moved", [42, False]]
