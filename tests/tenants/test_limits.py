"""Floods, each bounded, and the quotas that hold an organization."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import DAGYARD, SHELL, Server, code, key_of, says, submit, until, zipped

FLOODS = """
    import subprocess
    def memory(megabytes=600):
        held = [bytearray(os.urandom(1)) * 2**20 for _ in range(megabytes)]
        time.sleep(60)
    def processes():
        subprocess.run("for n in $(seq 1500); do sleep 60 & done; wait", shell=True)
    def output():
        for _ in range(50):
            print("x" * 2**20)
        time.sleep(60)
    def disk(deleted=False):
        with open("/data/flood", "wb") as file:
            os.unlink(file.name) if deleted else None
            for _ in range(1200):
                file.write(os.urandom(2**18))
                time.sleep(0.05)
"""
BESIDE = """
    with DAG("floods", schedule=None):
        task(lambda: %s, task_id="flood")() >> task(lambda: Variable.set("go", "yes"), task_id="after", trigger_rule="all_done")()
        task(lambda: wait_for("go"), task_id="beside")()
"""
WITHOUT_CGROUPS = [
    "unshare",
    "--map-root-user",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs none /sys/fs/cgroup && exec "$@"',
    "-",
]
WITHOUT_CGROUPS += ["unshare", "--map-user=1000", "--map-group=1000"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Run by an ordinary user with no cgroups, so that only the fallback holds."""
    settings = {"TASK_MEMORY_MB": 200, "TASK_LOG_MB": 5, "WORKER_SLOTS": 8}
    with Server(tmp_path_factory.mktemp("small"), command=[*WITHOUT_CGROUPS, *DAGYARD], **settings) as running:
        yield running
    assert "Traceback" not in running.output, running.output


def project_of(server, org, files="", **terms):
    project = server.project(org=org)
    server.terms(org, **terms)
    return project.deploy({"dags/shell.py": SHELL, "dags/dag.py": code(files)})


@pytest.mark.parametrize(
    ("flood", "words"),
    [
        ("memory()", "it passed its memory limit of 200 MB"),
        (
            "subprocess.run(['python', '-c', 'import time; a = b\"x\" * 600_000_000; time.sleep(60)'], start_new_session=True)",
            "memory limit",
        ),
        ("processes()", "it passed the limit of 1,024 processes and threads"),
        ("output()", "its log passed the limit of 5 MB"),
    ],
    ids=["memory", "a child's memory", "processes", "output"],
)
def test_a_task_that_passes_a_limit_fails_alone_and_its_log_says_which(small, flood, words):
    run = small.project().deploy(FLOODS + BESIDE % flood).run("floods")
    assert run.states() == {"flood": "failed", "after": "success", "beside": "success"}
    assert words in run.log("flood")
    until(lambda: not small.pids("sleep 60"))


@pytest.mark.parametrize(("flood", "words"), [("memory", "memory limit of 200 MB"), ("processes", "1,024 processes")])
def test_the_limits_hold_at_import_and_at_build(small, flood, words):
    small.skip_without_network()
    project, source = small.project(), code(f"{FLOODS}\n    {flood}()")
    (error,) = project.deploy({"dags/flood.py": source, "dags/shell.py": SHELL}, clean=False)["errors"]
    assert words in error["message"]
    backend = '[build-system]\nrequires = []\nbuild-backend = "flood"\nbackend-path = ["."]\n'
    module = "import os, time\n" + source[source.index("import subprocess") :]
    files = {"requirements.txt": "./package", "package/pyproject.toml": backend, "package/flood.py": module}
    assert words in str(project.built(project.upload(zipped(files)))["errors"])


def test_a_project_or_a_task_can_ask_for_more_memory_within_the_quota(small):
    project = project_of(
        small,
        "asks",
        """
        def hold(megabytes):
            held = b"x" * megabytes * 2**20
            time.sleep(1 if megabytes < 500 else 60)
        with DAG("asks", schedule=None, max_active_tasks=1):
            task(hold, task_id="within", executor_config={"KubernetesExecutor": {"limit_memory": "0.4Gi"}})(300)
            task(hold, task_id="beyond", executor_config={"memory": "8G"})(700)
        with DAG("plain", schedule=None):
            task(hold)(300)
        with DAG("forks", schedule=None):
            @task
            def share():
                held = b"x" * 100 * 2**20
                for _ in range(4):
                    os.fork() or time.sleep(1) or os._exit(0)
                time.sleep(1)
            share()
        with DAG("spawns", schedule=None):
            @task
            def spawn():
                import subprocess
                held = b"x" * 130 * 2**20
                for _ in range(400):
                    subprocess.run("true")
            spawn()
        with DAG("together", schedule=None):
            task(lambda: (b"x" * 180 * 2**20, wait_for("go"))[1], task_id="smaller")()
            task(lambda: (b"x" * 380 * 2**20, time.sleep(60))[1], task_id="larger")()
    """,
        memory_mb=500,
    )
    run = project.run("asks")
    assert run.states() == {"within": "success", "beyond": "failed"}
    # Its limit is cut to the quota, which its sandbox counts against too, so either may be passed first.
    assert re.search(
        "limit of 500 MB, which is its organization's whole quota|memory quota of 500 MB", run.log("beyond")
    )
    project.run("forks").succeeded()
    project.run("spawns").succeeded()
    hog = 'setsid -f python -c \'import ctypes, time; ctypes.CDLL(None).prctl(15, b"left-behind"); a = b"x" * 300_000_000; time.sleep(600)\' >&- 2>&-'
    project.shell(f"{hog}; sleep 1; while grep -qsx left-behind /proc/[0-9]*/comm; do sleep 0.1; done").succeeded()
    assert "quota of 500 MB" in project.own("PATCH", "", 400, task_memory_mb=501)["detail"]
    project.own("PATCH", "", task_memory_mb=450)
    project.run("plain").succeeded()
    run = project.trigger("together").wait_for("larger", "failed")
    project.set("go")
    assert (run.wait().states()["smaller"], "memory quota of 500 MB, and it used the most" in run.log("larger")) == (
        "success",
        True,
    )


def test_pitfall_8_each_death_by_memory_costs_one_try(small):
    project = small.project().deploy(
        FLOODS
        + """
    def record(name):
        return lambda context: time.sleep(1) or Variable.set(name, Variable.get(name, "") + "x")
    with DAG("dies", schedule=None):
        task(memory, retries=1, retry_delay=timedelta(0), email="oom@example.com", email_on_retry=False,
             on_retry_callback=record("retry"), on_failure_callback=record("failure"))()
    """
    )
    run = project.run("dies")
    assert (run.tries(), ["memory limit" in run.log("memory", number) for number in (1, 2)]) == (
        {"memory": 2},
        [True, True],
    )
    until(lambda: [project.variable(name) for name in ("retry", "failure")] == ["x", "x"])
    assert [each["recipient"] for each in project.messages(2)].count("oom@example.com") == 1


@pytest.mark.parametrize("deleted", [False, True], ids=["a file", "a deleted file"])
def test_past_the_storage_quota_only_tasks_that_write_are_stopped(small, deleted):
    if subprocess.check_output(["stat", "-fc%T", small.data], text=True).strip() == "tmpfs":
        pytest.skip("the kernel does not count writes to a folder in memory")
    project = project_of(small, org := f"hoards{deleted:d}", FLOODS + BESIDE % f"disk({deleted})", storage_mb=10)
    run = project.run("floods")
    assert run.states() == {"flood": "failed", "after": "success", "beside": "success"}
    assert "it wrote to disk while its organization is over its storage quota of 10 MB" in run.log("flood")
    visitor = small.visitor(org)
    assert deleted or "over its storage quota" in visitor.get(project.page).text
    project.shell("rm -f /data/flood").succeeded()
    until(lambda: "over its storage quota" not in visitor.get(project.page).text)
    project.shell("sleep 0.5; head -c 3000000 /dev/urandom > /data/fine; sleep 0.5").succeeded()


def test_long_tasks_of_one_organization_leave_a_slot_for_another(small):
    hog = project_of(
        small,
        "hog",
        """
        with DAG("long", schedule=None):
            task(lambda n: wait_for("go"), task_id="t").expand(n=range(10))
    """,
    )
    run = hog.trigger("long")
    until(lambda: list(run.states().values()).count("running") == 7)
    project_of(small, "modest").shell("true").succeeded()
    assert list(run.states().values()).count("running") == 7
    hog.set("go")
    run.succeeded()


def test_the_kernel_holds_an_organization_where_the_host_has_cgroups(server):
    report = server.run("doctor").stdout
    assert all(f"yes  {wall}" in report for wall in ("Namespaces", "Seccomp", "A task's limits"))
    if "NO   An organization's memory" in report:
        pytest.skip("this user has no cgroup of its own")
    run = project_of(server, "held", memory_mb=400).trigger(
        "shell", conf={"command": "exec -a held-by-the-kernel sleep 60"}
    )
    (pid,) = until(lambda: server.pids("held-by-the-kernel 60"))
    homes = (line.split(":") for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    ours = {names: path for _, names, path in homes if "/organization-" in path}
    limit = f"memory{ours['memory']}/memory.limit_in_bytes" if "memory" in ours else f".{ours['']}/memory.max"
    assert int(Path("/sys/fs/cgroup", limit).read_text()) == 450 * 2**20
    os.kill(pid, 9)
    run.wait()
    # Nothing shows this memory as any process's.
    hidden = "python -c \"import os; [os.write(os.memfd_create('m'), b'x' * 2**20) for _ in range(900)]\""
    assert run.project.shell(hidden).state == "failed"


def test_doctor_names_the_fallback_on_a_host_with_no_cgroups(small):
    report = small.run("doctor").stdout
    assert all(words in report for words in ("NO   An organization's memory", "NO   A host user", "Delegate=yes"))


def test_quotas_on_running_tasks_and_requests_and_the_usage_page(server):
    project = project_of(
        server,
        "metered",
        """
        with DAG("two", schedule=None):
            task(lambda n: wait_for("go") or time.sleep(1), task_id="t").expand(n=[1, 2])
    """,
        running_tasks=1,
    )
    run, visitor = project.trigger("two").wait_for("t[0]", "running"), server.visitor("metered")
    assert "at its limit of 1 running tasks" in visitor.get(run.page).text
    project.set("go")
    run.succeeded()
    used = "from apps.usage.models import Usage; print(*Usage.objects.filter(organization__slug='metered', task_seconds__gt=2, stored_bytes__gt=0).values_list('project', flat=True))"
    until(lambda: server.shell(used) == project.slug)
    assert f"<td>{project.slug}</td>" in visitor.get(f"{server.url}/o/metered/usage").text
    server.terms("metered", requests_a_minute=3)
    refused = [each for each in (project.request("GET", "/dags") for _ in range(7)) if not each.ok]
    assert (refused[0].status_code, 0 < int(refused[0].headers["Retry-After"]) <= 60) == (429, True)
    assert "neither host:port nor" in submit(server.operator, f"{server.url}/operator/metered", egress_allow="db").text


def test_a_suspended_organization_runs_nothing_until_that_is_lifted(server):
    project = project_of(
        server,
        "unpaid",
        """
        with DAG("often", schedule=timedelta(seconds=1), start_date=datetime(2024, 1, 1), catchup=False):
            EmptyOperator(task_id="t")
        with DAG("long", schedule=None):
            task(lambda: wait_for("go"), task_id="t", retries=1, retry_delay=timedelta(0))()
    """,
    )
    project.unpause("often")
    run = project.trigger("long").wait_for("t", "running")
    server.terms("unpaid", is_suspended="on")
    until(lambda: "The organization is suspended" in server.visitor("unpaid").get(run.page).text)
    count = len(project.runs("often"))
    assert "is suspended" in project.request("POST", "/dags/long/dagRuns", {}).json()["detail"]
    assert server.project().deploy({"dags/shell.py": SHELL}).shell("sleep 2").state == "success"
    assert (len(project.runs("often")), run.tries()) == (count, {"t": 1})
    server.terms("unpaid")
    project.set("go")
    run.succeeded()
    until(lambda: len(project.runs("often")) > count)
    project.pause("often")


def test_deleting_removes_all_data_after_a_grace_period_in_which_it_can_be_undone(small, tmp_path):
    first, second, owner = project_of(small, "leaving"), project_of(small, "leaving"), small.visitor("leaving")
    (tmp_path / "kept").touch()
    first.set("secret")
    first.own("PUT", "/previews/try")
    first.shell(f"ln -s {tmp_path} /data/link; mkdir -p /data/closed/in; chmod 0 /data/closed; seq 99999; false")
    page, delete = f"{small.url}/o/leaving/settings", {"page": f"{first.page}/settings"}
    keys = small.shell(
        "from apps.projects.models import *; print(*Project.objects.filter(organization__slug='leaving').values_list('pk', flat=True))"
    ).split()
    assert "Nothing was deleted" in submit(owner, f"{first.page}/settings/delete", name="typo", **delete).text
    submit(owner, f"{first.page}/settings/delete", name=first.slug, **delete)
    assert [first.http.get(first.own_api + preview).status_code for preview in ("", "--try")] == [404, 404]
    submit(owner, page, action=key_of(owner.get(page), "restore_project"))
    assert first.shell("ls /data | xargs").xcom("run") == "closed link"
    submit(owner, page, action="delete", name="leaving")
    assert second.request("GET", "/dags").status_code == 404
    submit(owner, page, action="restore")
    second.shell("true").succeeded()
    submit(owner, page, action="delete", name="leaving")
    small.shell(
        "from apps.accounts.models import *; from django.utils.timezone import now; Organization.objects.filter(slug='leaving').update(expires_at=now())"
    )
    until(lambda: owner.get(page).status_code == 404)
    assert [path for key in keys for path in small.data.glob(f"*/{key}") if path.parent.name != "postgres"] == []
    assert (first.slug in small.dump(), (tmp_path / "kept").exists()) == (False, True)


def test_idle_sandboxes_past_the_memory_budget_are_ended_and_the_last_used_stays(tmp_path):
    with Server(tmp_path, WARM_MEMORY_MB=55) as server:
        projects = [server.project().deploy({"dags/talk.py": says("hi")}) for _ in range(3)]
        assert [project.said() for project in projects] == ["hi"] * 3
        kept = until(
            lambda: len(found := server.pids("bwrap")) == 2 and found, patience=60
        )  # Before they would end anyway.
        assert (projects[-1].said(), server.pids("bwrap")) == ("hi", kept)
