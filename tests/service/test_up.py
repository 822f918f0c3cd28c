"""`dagyard up` itself, however Dagyard was installed."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import DAGYARD, PATIENCE, ROOT, Project, Server, code, command_line, descendants, http, until

SIMPLE = 'with DAG("simple", schedule=None):\n    BashOperator(task_id="work", bash_command="echo %s")'
AS_A_USER = ["unshare", "--map-user=1000", "--map-group=1000", *DAGYARD]
COUNT_ROWS = """
    from django.apps import apps
    print({model.__name__: model._base_manager.count() for model in apps.get_models() if model.__name__ not in ("SignInLink", "Usage")})
"""


def assert_serves_the_examples(server):
    link = re.search(r"http://\S+/sign-in/\w+", server.output)[0]
    person = http()
    assert "examples" in person.get(link).text
    assert person.get(f"{server.url}/static/vendor/htmx/htmx.min.js").ok
    until(lambda: "daily_sales" in person.get(f"{server.url}/p/local/examples").text)
    assert Project(server, "local", "examples").first_run("daily_sales").wait().state == "success"


@pytest.mark.parametrize(
    "how",
    [pytest.param(signal.SIGTERM, marks=pytest.mark.slow), signal.SIGINT, signal.SIGKILL],
    ids=lambda number: number.name,
)
def test_stopping_leaves_no_process_and_a_restart_goes_on(tmp_path, how):
    with Server(tmp_path) as server:
        project = server.project().deploy("""
            with DAG("long", schedule=None):
                BashOperator(task_id="work", retries=1, retry_delay=0,
                             bash_command="echo begun; {% if ti.try_number == 1 %} sleep 600 {% endif %}")
        """)
        run = project.trigger("long").wait_for_log("work", "begun\n")
        family = descendants(server.process.pid)
        server.process.send_signal(how)
        assert server.process.wait(PATIENCE) == (-how if how == signal.SIGKILL else 0)
        until(lambda: not any(map(command_line, family)), "every process to end")
    with server:
        assert (run.wait().state, run.tries()) == ("success", {"work": 2})


def test_a_second_start_adds_no_rows_and_keeps_the_keys(tmp_path):
    with Server(tmp_path, is_new=True) as server:
        assert_serves_the_examples(server)
        project = server.project()
        project.set("kept", "value")
        until(lambda: "'Job': 0" in server.shell(COUNT_ROWS))
        before = server.shell(COUNT_ROWS)
    assert "'Connection': 0" in before
    with server:
        assert (server.shell(COUNT_ROWS), project.variable("kept")) == (before, "value")
        assert "/sign-in/" not in server.output
    assert server.data.stat().st_mode & 0o077 == 0


def test_any_part_that_dies_is_started_again(tmp_path):
    with Server(tmp_path) as server:
        project = server.project().deploy(SIMPLE % "back")
        parts = ("postgres -D", "redis-server", "gunicorn", "dagyard scheduler", "dagyard worker")
        for count, words in enumerate(parts, 1):
            old = server.pids(words)
            os.kill(old[0], signal.SIGKILL)
            until(lambda count=count: server.output.count("starting it again") >= count)
            until(lambda old=old: not any(map(command_line, old)))
            until(server.healthy)
            until(lambda: project.request("GET", "/dags").ok)
            assert project.run("simple").xcom("work") == "back"


def test_it_runs_as_an_ordinary_user_in_a_deep_folder_with_many_files_open(tmp_path):
    (folder := tmp_path / ("deep, with spaces " * 5)).mkdir()
    crowd = 'ulimit -Sn 2048 && for n in {10..1030}; do eval "exec $n</dev/null"; done; exec "$@"'
    with Server(folder, command=["bash", "-c", crowd, "bash", *AS_A_USER]) as server:
        assert_serves_the_examples(server)


def test_a_folder_is_deployed_and_again_on_each_save(tmp_path):
    (dags := tmp_path / "mine/dags").mkdir(parents=True)
    (dags / "a.py").write_text(code(SIMPLE % "$(ls -A /opt/airflow | grep -c env) one"))
    (dags.parent / ".gitignore").write_text(".env\n")
    (dags.parent / ".env").write_text("SECRET=1")
    with Server(tmp_path, "mine") as server:
        until(lambda: "Deployment 1 is active" in server.output)
        starter = Project(server, "local", "starter")
        assert starter.run("simple").xcom("work") == "0 one"
        (tmp_path / "new").write_text(code(SIMPLE % "two"))
        (tmp_path / "new").rename(dags / "a.py")
        until(lambda: "Deployment 2 is active" in server.output)
        assert starter.run("simple").xcom("work") == "two"
        (dags / "b.py").write_text(code("1 / 0"))
        until(lambda: re.search(r"dags/b.py, line \d+: ZeroDivisionError", server.output))


def refusal(server, *arguments):
    done = server.run("up", "--port", str(server.port), *arguments, check=False, timeout=600)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


def test_a_taken_port_gets_one_message_with_the_remedy(tmp_path):
    server = Server(tmp_path)
    with socket.create_server(("127.0.0.1", server.port)):
        assert (
            refusal(server)
            == f"Error: Cannot listen on port {server.port}: address already in use. Choose another with --port.\n"
        )


def test_so_does_a_host_that_cannot_sandbox(tmp_path, server):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    message = refusal(Server(tmp_path, command=["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *DAGYARD]))
    assert "cannot start a sandbox" in message
    assert "user.max_user_namespaces" in message


def test_so_do_a_busy_data_folder_a_foreign_one_and_a_bad_setting(tmp_path, server):
    assert "already using" in refusal(server)
    assert "neither host:port nor" in refusal(Server(tmp_path, EGRESS_ALLOW="db"))
    assert "must be a whole number" in refusal(Server(tmp_path, WORKER_SLOTS="many"))
    (tmp_path / "notes.txt").touch()
    assert "holds other files" in refusal(Server(tmp_path), "--data", str(tmp_path))


def test_without_a_tun_device_tasks_run_with_no_network_and_everyone_is_told(tmp_path):
    hide = 'mount -t tmpfs none /dev/net && exec "$@"'
    with Server(
        tmp_path, command=["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh", *AS_A_USER]
    ) as server:
        project = server.project().deploy(SIMPLE % "offline")
        assert project.run("simple").xcom("work") == "offline"
        assert "tasks will have no network" in server.output
        assert "Tasks have no network" in server.visitor().get(project.page).text


def test_manage_py_and_admin_commands_work_with_the_server_down(tmp_path):
    server = Server(tmp_path, command=[sys.executable, ROOT / "manage.py"])
    server.environment["DJANGO_SUPERUSER_PASSWORD"] = "kettle-lantern-9"
    assert "Applying runs.0001_initial... OK" in server.run("migrate").stdout
    assert "No changes detected" in server.run("makemigrations", "--check").stdout
    assert "no issues" in server.run("check").stdout
    server.run("createsuperuser", "--no-input", "--email", "admin@example.com")
    assert server.run("shell", "-c", "print(User.objects.get().is_superuser)").stdout.split()[-1] == "True"
    server.command = DAGYARD
    assert "/sign-in/" in server.run("admin", "sign-in-link", "--email", "admin@example.com").stdout
    assert (
        "No user has the address" in server.run("admin", "sign-in-link", "--email", "x@example.com", check=False).stderr
    )
    assert not (server.data / "postgres/postmaster.pid").exists()


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_outside_the_checkout(tmp_path, source):
    uv, copy = [Path(sys.executable).with_name("uv"), "--quiet", "--system-certs"], tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests", "dist"))
    if source == "wheel":
        subprocess.run([*uv, "build", "--out-dir", tmp_path / "dist", copy], check=True)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        git = [
            "git",
            "-C",
            copy,
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        ]
        for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Copy"]):
            subprocess.run([*git, *arguments], check=True)
        requirement = f"git+file://{copy}"
    python = tmp_path / "venv/bin/python"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "venv"], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", python, "-c", ROOT / "requirements/server.txt", requirement], check=True
    )
    shutil.rmtree(copy)
    assert subprocess.run([python, "-c", "import airflow"], capture_output=True, cwd=tmp_path).returncode == 1
    with Server(tmp_path, command=[python.with_name("dagyard")]) as server:
        assert_serves_the_examples(server)
