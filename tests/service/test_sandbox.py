import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from dagyard_sandbox.jail import tenant_folder
from support import SHELL, code, until


def shell(project, command):
    return project.shell(command).xcom("run")


@pytest.fixture
def box(project):
    return project.deploy({"dags/shell.py": SHELL})


def test_tenant_code_sees_nothing_of_the_server_at_import_or_in_a_task(project, server):
    project.deploy(f"""
        import importlib.util
        def command(path):
            try:
                return (path / "cmdline").read_bytes()
            except OSError:  # It has ended.
                return b""
        def look():
            return {{
                "paths": [path for path in {[str(server.data), __file__, sys.prefix, "/etc/shadow", "/root"]} if os.path.exists(path)],
                "settings": [name for name in os.environ if name.startswith(("DJANGO", "DAGYARD_DATA", "DAGYARD_EGRESS"))],
                "modules": [name for name in ("django", "celery", "psycopg", "dagyard") if importlib.util.find_spec(name)],
                "processes": [path.name for path in Path("/proc").glob("[0-9]*") if b"gunicorn" in command(path)],
                "descriptors": sorted(os.readlink(path).split(":")[0] for path in Path("/proc/self/fd").iterdir() if path.exists()),
            }}
        at_import = look()
        with DAG("looks", schedule=None):
            task(lambda: [at_import, look()], task_id="look")()
    """)
    nothing = {"paths": [], "settings": [], "modules": [], "processes": []}
    assert project.run("looks").xcom("look") == [nothing | {"descriptors": ["/dev/null", "pipe", "pipe", "socket"]}] * 2


def test_only_the_projects_disk_can_be_written(box):
    places = "/tmp /home /data /opt/airflow /usr/local/airflow / /etc /usr/bin /opt/python /dagyard/lib /dagyard/source"
    writable = shell(
        box, f"for place in {places}; do touch $place/probe 2>/dev/null && printf '%s ' $place; done; echo"
    )
    assert writable == "/tmp /home /data /opt/airflow /usr/local/airflow"


def test_tenants_have_no_privilege(box, server):
    assert (
        shell(box, "echo $(id -u) $(grep -E 'CapEff|NoNewPrivs' /proc/self/status)")
        == "1000 CapEff: 0000000000000000 NoNewPrivs: 1"
    )
    assert shell(box, "python -c 'import os; os.unshare(os.CLONE_NEWUSER)' 2>/dev/null || echo refused") == "refused"
    shell(box, "touch /data/whose")
    assert [path.stat().st_uid != 0 for path in server.data.glob("disks/*/data/whose")] == [True]


def test_the_base_environment_is_its_own_and_has_requests(box):
    assert shell(box, "python -c 'import requests, sys; print(sys.prefix)'") == "/opt/python"


def test_each_project_has_its_own_disk(box, server):
    other = server.project().deploy({"dags/shell.py": SHELL})
    shell(box, "echo mine | tee /tmp/a /home/a /data/a a")
    read = "echo $(cat /tmp/a /home/a /data/a a 2>/dev/null)"
    assert (shell(box, read), shell(other, read)) == ("mine mine mine mine", "")


def test_what_tasks_wrote_is_carried_into_the_next_deployment_unless_it_changed_that_path(project):
    files = {"dags/shell.py": SHELL, "same": "1", "changed": "1", "dropped": "1", "untouched": "1"}
    project.deploy(files)
    shell(project, "mkdir -p out/empty; echo task | tee out/new same changed dropped gone")
    del files["dropped"], files["untouched"]
    project.deploy(files | {"changed": "deploy"})
    assert (
        shell(project, "rm gone; echo $(cat out/new same changed) $(ls -d out/empty dropped untouched 2>/dev/null)")
        == "task task deploy out/empty"
    )
    project.deploy(files)
    assert shell(project, "echo $(cat out/new gone 2>/dev/null)") == "task"


def test_what_an_older_run_writes_late_is_carried_when_it_ends(project):
    late = code(
        'with DAG("late", schedule=None):\n    task(lambda: wait_for("go") or Path("late").touch(), task_id="t")()'
    )
    run = project.deploy({"dags/late.py": late}).trigger("late").wait_for("t", "running")
    project.deploy({"dags/late.py": late, "dags/shell.py": SHELL})
    project.set("go")
    run.wait()
    until(lambda: shell(project, "ls late 2>/dev/null; true") == "late")


def test_a_task_that_kills_its_sandbox_fails_alone(box):
    assert box.run("shell", conf={"command": "kill -9 -1; sleep 5"}).state == "failed"
    assert shell(box, "echo back") == "back"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"not json\n", "sent a malformed message"),
        (b'{"op": "done", "body": {"state": "king"}}\n', "sent a malformed message"),
        (b'{"op": "done", "body": {"state": "success", "length": 99999999999}}\n', "sent a malformed message"),
    ],
)
def test_a_malformed_message_fails_only_its_task(project, message, expected):
    project.deploy(f"""
        from dagyard_runner import host
        with DAG("garbles", schedule=None):
            task(lambda: host._channel.sendall({message!r}) or time.sleep(60), task_id="bad")()
            BashOperator(task_id="good", bash_command="true")
    """)
    run = project.run("garbles")
    assert run.states() == {"bad": "failed", "good": "success"}
    assert expected in run.log("bad")


def test_questions_are_checked_and_answered_only_about_the_askers_project(project, server):
    other = server.project().deploy('with DAG("theirs", schedule=None):\n    task(lambda: "private", task_id="t")()')
    other.set("shared_name", "private")
    theirs = other.run("theirs")
    project.deploy(f"""
        from dagyard_runner import host
        def refused(op, **body):
            try:
                host.ask(op, **body)
            except host.HostError:
                return True
        with DAG("asks", schedule=None):
            @task
            def ask(ti=None):
                return [
                    Variable.get("shared_name", default_var=None),
                    ti.xcom_pull("t", dag_id="theirs", run_id={theirs.run_id!r}),
                    refused("stop", reason=""), refused("variable_get", key=5), refused("xcom_push", key="k", value="\\0"),
                ]
            ask()
    """)
    assert project.run("asks").xcom("ask") == [None, None, True, True, True]


@pytest.mark.usefixtures("networked")
def test_of_the_hosts_loopback_only_an_allowed_port_is_reachable(project, server, web_api):
    with socket.create_server(("127.0.0.1", 0)) as other:
        project.deploy(f"""
            import socket
            with DAG("dials", schedule=None):
                ports = {[web_api, other.getsockname()[1], server.port]}
                task(lambda: [socket.socket().connect_ex(("127.0.0.1", port)) == 0 for port in ports], task_id="t")()
        """)
        assert project.run("dials").xcom("t") == [True, False, False]


@pytest.mark.usefixtures("networked")
def test_every_wall_at_build_at_import_and_in_a_task_on_a_network_of_our_own(tmp_path):
    script = Path(__file__).parent.parent / "small_network.py"
    command = ["unshare", "--map-root-user", "--net", "--mount", sys.executable, script, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(script.parent)})
    assert done.returncode == 0, done.stderr
    open_to_all = ["a public host", "a public host by name", "an allowed port", "an allowed range", "its own files"]
    ours = [*open_to_all, "a host allowed to one organization"]
    assert json.loads(done.stdout) == {
        "build": sorted(ours),
        "import": sorted([*ours, "its own secrets", "its own disk"]),
        "task": sorted([*ours, "its own secrets", "its own disk"]),
        "another organization's task": sorted([*open_to_all, "its own secrets", "its own disk"]),
    }


def test_rare_system_calls_and_kinds_of_socket_are_refused(project):
    project.deploy("""
        import ctypes, errno, socket
        def error_of(family):
            try:
                socket.socket(family).close()
            except OSError as error:
                return errno.errorcode[error.errno]
        with DAG("calls", schedule=None):
            @task
            def look():
                libc = ctypes.CDLL(None, use_errno=True)
                calls = [(libc.ptrace, 0), (libc.unshare, 0), (libc.syscall, 425), (libc.syscall, 467)]
                errors = [call(first, 0, 0, 0) and errno.errorcode[ctypes.get_errno()] for call, first in calls]
                return [*errors, error_of(socket.AF_VSOCK), error_of(socket.AF_INET)]
            look()
    """)
    assert project.run("calls").xcom("look") == ["EPERM", "EPERM", "EPERM", "ENOSYS", "EAFNOSUPPORT", None]


def test_an_oversized_message_fails_only_its_task(project):
    project.deploy("""
        from dagyard_runner import host
        with DAG("floods", schedule=None):
            task(lambda: [host._channel.sendall(b"x" * 2**20) for _ in range(300)], task_id="bad")()
            BashOperator(task_id="good", bash_command="true")
    """)
    run = project.run("floods")
    assert (run.states(), "sent a message of over 201 MB" in run.log("bad")) == (
        {"bad": "failed", "good": "success"},
        True,
    )


@pytest.mark.parametrize(
    "damage", ["chmod 0 /opt/airflow /tmp", "mkdir .dagyard-carried", "rm -r /home/airflow; touch /home/airflow"]
)
def test_no_damage_to_the_disk_stops_the_next_deployment(box, damage):
    shell(box, damage)
    assert shell(box.deploy({"dags/shell.py": SHELL}), "echo fine") == "fine"


def test_links_that_tasks_made_cannot_put_a_host_folder_in_place_of_a_working_copy(project, tmp_path):
    (host := tmp_path / "host").mkdir(mode=0o700)
    (host / "private").touch()
    late = code(f"""
        with DAG("late", schedule=None):
            task(lambda: wait_for("go") or os.mkdir("a") or os.symlink({str(host)!r}, "a/3") or Path("z").touch(), task_id="t")()
    """)
    run = project.deploy({"dags/late.py": late}).trigger("late").wait_for("t", "running")
    shell(project.deploy({"dags/shell.py": SHELL}), "ln -s .. a")
    project.set("go")
    run.wait()
    jobs = f"from apps.jobs.models import Job; print(Job._base_manager.filter(project__slug={project.slug!r}).count())"
    until(lambda: project.server.shell(jobs) == "0")
    assert shell(project.deploy({"dags/shell.py": SHELL}), "ls z private 2>/dev/null; true") == "z"
    assert (os.listdir(host), host.stat().st_mode & 0o777) == (["private"], 0o700)


def test_a_link_is_never_taken_for_a_tenants_folder(tmp_path):
    (tmp_path / "host").mkdir(mode=0o700)
    (tmp_path / "copy").symlink_to("host")
    assert not tenant_folder(tmp_path / "copy").is_symlink()
    assert (tmp_path / "host").stat().st_mode & 0o777 == 0o700
