"""The commands that are clients of the API."""

import json
import os
import shlex
import subprocess

import pytest

from support import DAGYARD, SHELL, Run, says


@pytest.fixture
def dagyard(server, shop, tmp_path):
    environment = {"PATH": os.environ["PATH"], "XDG_CONFIG_HOME": str(tmp_path)}

    def run(line, status=0, typed="", **more):
        options = {"env": environment | more, "input": typed, "capture_output": True, "text": True}
        done = subprocess.run([*DAGYARD, *shlex.split(line)], check=False, **options)
        assert (done.returncode, "Traceback (most" in done.stderr) == (status, False), done.stderr
        return done.stdout + done.stderr * bool(status)

    run.environment = environment
    assert "owner@acme.example" in run(f"login {server.url} --token {server.tokens['acme']}")
    run(f"projects use {shop.slug}")
    return run


def test_a_login_is_private_and_goes_to_no_other_server(dagyard, shop, tmp_path, web_api):
    assert (tmp_path / "dagyard/login.json").stat().st_mode & 0o777 == 0o600
    assert "dagyard login" in dagyard(f"dags list --url http://127.0.0.1:{web_api}", 1)
    assert dagyard(f"projects create {shop.slug}x") == f"acme/{shop.slug}x\n"
    assert {"project": f"acme/{shop.slug}x"} in json.loads(dagyard("projects list --json"))
    assert "no project acme/none" in dagyard("projects use none", 1)
    words = {"_DAGYARD_COMPLETE": "bash_complete", "COMP_WORDS": "dagyard dags trigger r", "COMP_CWORD": "3"}
    assert (dagyard("", **words), "complete " in dagyard("completion bash")) == ("plain,report\n", True)
    imports = subprocess.run(
        [*DAGYARD, "list_dags"],
        env=dagyard.environment | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert ("requests" in imports.stderr, " django" in imports.stderr) == (True, False)
    dagyard("logout")
    assert "dagyard login" in dagyard("dags list", 1)


def test_dags_are_run_and_the_exit_code_follows_the_run(dagyard, shop):
    assert [line.split()[:2] for line in dagyard("dags list --tag a").splitlines()] == [
        ["DAG", "PAUSED"],
        ["etl", "no"],
        ["report", "no"],
    ]
    assert "dags/bad.py" in dagyard("dags errors", 1)
    dagyard("dags unpause daily")
    assert json.loads(dagyard("trigger_dag -e 2026-01-06 daily --wait --json"))["state"] == "success"
    assert "is not a date" in dagyard("dags trigger daily -e tomorrow", 2)
    assert dagyard("dags backfill daily -s 2026-01-02 -e 2026-01-04 --dry-run").count("UTC") == 3
    assert dagyard("dags backfill daily -s 2026-01-02 -e 2026-01-04 --wait", 1).count("success") == 2
    assert "exited with code 1" in dagyard("runs watch daily 2026-01-03", 1)
    assert [run["logical_date"][:10] for run in json.loads(dagyard("runs list --state failed --json"))] == [
        "2026-01-03"
    ]
    assert "There is no DAG a?b" in dagyard("dags pause 'a?b'", 1)


def test_logs_are_read_and_followed_and_tasks_cleared(dagyard, shop):
    assert "load.each[1]" in dagyard("tasks list etl one")
    assert "try 1 for" in dagyard("tasks logs etl extract --try 1")
    assert "Aborted" in dagyard("tasks clear etl -t extract -d", 1, typed="n\n")
    assert "try 2 for" in dagyard("tasks logs etl extract 2099-01-02")
    dagyard("tasks clear etl -t extract", typed="y\n")
    assert "try 3 for" in dagyard("runs watch etl") + dagyard("tasks logs etl extract")
    shop.trigger("waits").wait_for("t", "running")
    with subprocess.Popen(
        [*DAGYARD, "tasks", "logs", "waits", "t", "-f"], env=dagyard.environment, stdout=subprocess.PIPE
    ) as follower:
        assert follower.stdout.readline() == b"before\n"
        shop.set("go")
        assert (follower.stdout.read(), follower.wait()) == (b"after\n", 0)


def test_variables_connections_and_pools(dagyard, shop):
    dagyard("variables set a/b -", typed="\ufeffgrün\r\n")
    dagyard("variables set hidden 12345678 --secret")
    assert (dagyard("variables get a/b"), "is a secret" in dagyard("variables get hidden", 1)) == ("grün\n", True)
    dagyard("connections set db postgresql://me:hush-hush@db.example:5432/x")
    assert dagyard("connections list").split()[5:] == ["db", "postgres", "db.example", "5432", "me"]
    dagyard("pools set wide -1")
    assert json.loads(dagyard("pools get wide --json"))["slots"] == -1
    dagyard("pools delete wide")
    assert "There is no pool wide" in dagyard("pools delete wide", 1)


def test_a_test_runs_one_task_and_records_nothing_and_run_records_it(dagyard, shop):
    shop.set("api_key", "hunter2-secret")
    shop.deploy("""
        from airflow.sensors.time_delta import TimeDeltaSensorAsync
        from airflow.sensors.filesystem import FileSensor
        with DAG("three", schedule=None, start_date=datetime(2025, 1, 1), params={"n": 1}):
            @task
            def second(test_mode=None, ds=None, params=None, ti=None):
                ti.xcom_push("own", "mine")
                print("saw", test_mode, ds, params["n"], ti.xcom_pull("first"), ti.xcom_pull("second", key="own"), Variable.get("api_key"))
                return 1 / params["n"]
            task(lambda: "one", task_id="first")() >> second() >> BashOperator(task_id="third", bash_command="exit 3")
            TimeDeltaSensorAsync(task_id="defers", delta=timedelta(0))
            FileSensor(task_id="pokes", filepath="/data/none", mode="reschedule", poke_interval=0.1, timeout=0.3)
    """)
    assert "saw True 2025-03-01 4 None mine ***\nReturned: 0.25" in dagyard(
        """tasks test three second 2025-03-01 -t '{"n": 4}'"""
    )
    assert "exited with code 3" in dagyard("test three third -1", 1)
    assert "no task fourth" in dagyard("test three fourth", 1)
    dagyard("tasks test three defers 2025-03-01")
    assert "AirflowSensorTimeout" in dagyard("tasks test three pokes", 1)
    assert "outside the start_date" in dagyard("run three first 2024-01-01", 1)
    assert shop.runs("three") == []

    shop.unpause("three")
    assert "saw False 2025-03-01 1 one mine ***" in dagyard("run three second 2025-03-01")
    run = Run(shop, "three", "manual__2025-03-01T00:00:00+00:00").wait()
    assert [name for name, state in run.states().items() if state != "skipped"] == ["first", "second"]
    before = run.tasks()
    assert "saw True 2025-03-01 1 one mine" in dagyard("test three second 2025-03-01")
    assert run.tasks() == before
    assert "exited with code 3" in dagyard("tasks run three third 2025-03-01", 1)


def test_a_tasks_script_has_an_airflow_command(project):
    project.deploy({"dags/shell.py": SHELL, "dags/talk.py": says("hi")}).set("db_password", "hunter2-secret")
    script = """set -e; airflow variables set a 1; airflow variables -s b "$(airflow variables get a)2"; airflow variables delete a
        env -i bash -c 'airflow variables get db_password'; setsid -w airflow dags trigger talk -r asked -c '{"n": 1}'
        airflow variables export /data/all.json; airflow variables import /data/all.json; airflow db clean || airflow variables get a || true
        python -c 'from airflow.models import Variable; print(Variable.get("b"), end=" ")'; echo $(airflow variables list; airflow list_dags)"""
    run = project.shell(script).succeeded()
    assert (run.xcom("run"), project.runs("talk")[0]["conf"]) == ("12 b db_password shell talk", {"n": 1})
    assert "\n***\nasked\nairflow db: there is no such command here" in run.log("run")
    assert "airflow: The Variable a does not exist." in run.log("run")
