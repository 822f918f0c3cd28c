import os
import signal

import pytest

from support import DAGYARD, Server, code, moment, until


def most_at_once(rows):
    events = sorted(event for row in rows for event in ((moment(row["start_date"]), 1), (moment(row["end_date"]), -1)))
    running = [0]
    for _, step in events:
        running.append(running[-1] + step)
    return max(running)


@pytest.mark.parametrize(("dialect", "limit"), [(2, 3), (3, 6)])
def test_max_active_tasks_counts_over_the_dag_in_2_and_in_each_run_in_3(server, visitor, dialect, limit):
    project = server.project(dialect).deploy("""
        with DAG("wide", schedule=None, max_active_tasks=3):
            for number in range(8):
                task(lambda: wait_for("go"), task_id=f"t{number}")()
    """)
    runs = [project.trigger("wide"), project.trigger("wide")]
    until(lambda: sum(state == "running" for run in runs for state in run.states().values()) == limit)
    assert "at its max_active_tasks of 3" in visitor.get(runs[1].page).text
    project.set("go")
    assert most_at_once([row for run in runs for row in run.wait().tasks().values()]) == limit


def test_a_task_waits_for_its_pool_to_exist_and_holds_up_no_other(project, visitor):
    project.deploy("""
        with DAG("pooled", schedule=None):
            for number in range(40):
                BashOperator(task_id=f"p{number}", bash_command="true", pool="narrow", priority_weight=9)
            BashOperator(task_id="free", bash_command="true")
    """)
    run = project.trigger("pooled").wait_for("free", "success")
    assert "Its pool “narrow” does not exist." in visitor.get(run.page).text
    project.call("POST", "/pools", {"name": "narrow", "slots": 2})
    assert most_at_once([row for name, row in run.wait().tasks().items() if name != "free"]) == 2


def test_retries_back_off_and_each_try_keeps_its_log(project):
    project.deploy("""
        with DAG("flaky", schedule=None):
            @task(retries=2, retry_delay=1, retry_exponential_backoff=True)
            def work(ti=None):
                print("at", time.time())
                assert ti.try_number == 3, f"try {ti.try_number} fails"
            work()
    """)
    run = project.run("flaky")
    logs = [run.log("work", number) for number in (1, 2, 3)]
    first, second, third = (float(log.split()[1]) for log in logs)
    assert (run.state, second - first >= 1, third - second >= 2) == ("success", True, True)
    assert "AssertionError: try 2 fails" in logs[1]
    assert 'File "/opt/airflow/dags/dag.py"' in logs[1]


def test_a_task_that_ignores_its_time_out_is_killed_with_its_children(project, server):
    project.deploy("""
        import signal, subprocess
        with DAG("stubborn", schedule=None):
            @task(execution_timeout=timedelta(seconds=1))
            def work():
                signal.signal(signal.SIGALRM, signal.SIG_IGN)
                subprocess.run(["sleep", "7654"])
            work()
    """)
    run = project.run("stubborn")
    assert run.state == "failed"
    assert "went on past its execution_timeout" in run.log("work")
    until(lambda: not server.pids("sleep 7654"))


def test_a_process_that_dies_costs_one_try_and_its_log_says_why(project):
    project.deploy("""
        with DAG("dies", schedule=None):
            @task(retries=2, retry_delay=0)
            def work(ti=None):
                print("last words")
                [lambda: os.kill(os.getpid(), 11), lambda: os._exit(3), lambda: None][ti.try_number - 1]()
            work() >> EmptyOperator(task_id="after")
    """)
    run = project.run("dies")
    assert run.tries() == {"work": 3, "after": 1}
    assert run.log("work", 1) == "last words\n*** The task's process was killed (SIGSEGV).\n"
    assert "exited with code 3" in run.log("work", 2)


def test_a_callback_that_crashes_cannot_undo_a_success(project):
    project.deploy("""
        with DAG("calls_back", schedule=None):
            BashOperator(task_id="work", bash_command="echo kept", on_success_callback=lambda context: os._exit(9))
    """)
    run = project.run("calls_back")
    assert (run.state, run.xcom("work")) == ("success", "kept")
    assert "During its callbacks, the task's process exited with code 9" in run.log("work")


def test_a_log_can_be_read_while_it_grows(project):
    project.deploy("""
        with DAG("talks", schedule=None):
            @task
            def work():
                print("first")
                wait_for("go")
                print("second")
            work()
    """)
    run = project.trigger("talks").wait_for_log("work", "first")
    so_far = project.get(path := f"{run.path}/taskInstances/work/logs/1")
    assert so_far["content"] == [{"event": "first"}]
    project.set("go")
    run.wait()
    rest = project.get(path, token=so_far["continuation_token"])
    assert rest == {"content": [{"event": "second"}], "continuation_token": None}


def test_a_large_log_is_kept_whole_and_its_page_shows_the_end(project, visitor):
    project.deploy('with DAG("loud", schedule=None):\n    BashOperator(task_id="count", bash_command="seq 1200000")')
    run = project.run("loud")
    assert visitor.get(f"{run.page}/tasks/count/log").text.splitlines()[1:] == [str(n) for n in range(1, 1_200_001)]
    page = visitor.get(f"{run.page}/tasks/count").text
    assert len(page) < 300_000
    assert "\n1200000\n" in page
    assert "characters are left out" in page


def test_pitfall_16_output_that_is_not_utf8(project, visitor):
    project.deploy(r"""
        with DAG("bytes", schedule=None):
            BashOperator(task_id="bash", bash_command=r"printf 'caf\xe9\n\xff\xfe\n\0\nintact \xc3\xa9\n'")
            task(lambda: os.write(1, b"caf\xe9\0\n") and print("\udc80 intact"), task_id="python")()
    """)
    run = project.run("bytes")
    assert run.state == "success"
    assert run.log("bash").endswith("\ncaf\\xe9\n\\xff\\xfe\n\\x00\nintact é\n")
    assert run.log("python") == "caf\\xe9\\x00\n\\udc80 intact\n"
    assert "intact é" in visitor.get(f"{run.page}/tasks/bash").text


@pytest.mark.parametrize("dialect", [2, 3])
def test_pitfall_21_a_branch_does_not_skip_its_own_join(server, dialect):
    project = server.project(dialect).deploy("""
        with DAG("joins", schedule=None):
            pick = task.branch(lambda: "work", task_id="pick")()
            work, other = BashOperator(task_id="work", bash_command="sleep 0.2"), EmptyOperator(task_id="other")
            join = BashOperator(task_id="join", bash_command="true", trigger_rule="none_failed_min_one_success")
            pick >> [work, other, join]
            work >> join
            [work, other] >> EmptyOperator(task_id="strict")
    """)
    run = project.run("joins")
    assert run.states() == {
        "pick": "success",
        "work": "success",
        "join": "success",
        "other": "skipped",
        "strict": "skipped",
    }
    assert moment(run.tasks()["join"]["start_date"]) >= moment(run.tasks()["work"]["end_date"])


@pytest.mark.parametrize("dialect", [2, 3])
def test_pitfall_14_xcoms_keep_their_types(server, dialect):
    project = server.project(dialect).deploy("""
        import dataclasses, math, uuid, pendulum
        from datetime import date
        from decimal import Decimal

        @dataclasses.dataclass(frozen=True)
        class Order:
            due: date
            price: Decimal
            sizes: frozenset

        VALUES = [
            Order(date(2024, 2, 29), Decimal("0.10"), frozenset({(1, 2)})), {"a", "b"}, timedelta(days=2, microseconds=1),
            datetime(2024, 1, 2, 3), pendulum.datetime(2024, 7, 1, tz="Europe/Paris"), uuid.UUID(int=5), b"\\xff", 2**80,
            {"__classname__": "os.system", "__data__": "exit"},
        ]
        with DAG("types", schedule=None):
            @task
            def give():
                return {"z": float("nan"), "m": "x\\0y", "a": "NaN", "values": VALUES}

            @task
            def take(given):
                assert given["values"] == VALUES and given["values"][4].timezone_name == "Europe/Paris", given
                assert math.isnan(given["z"])
                return [list(given), given["m"], given["a"]]
            take(give())
            task(lambda: object(), task_id="unfit")()
    """)
    run = project.run("types")
    assert run.xcom("take") == [["z", "m", "a", "values"], "x\0y", "NaN"]
    assert run.xcom("give")["z"] == "NaN"
    assert "cannot be an XCom" in run.log("unfit")


def test_a_run_keeps_the_deployment_that_it_began_with(project):
    source = """
        with DAG("pinned", schedule=None):
            @task
            def first():
                wait_for("go")
                return Path(__file__).with_name("note.txt").read_text()
            first() >> BashOperator(task_id="second", bash_command="echo %s")
    """
    project.deploy({"dags/dag.py": code(source % "old"), "dags/note.txt": "old note"})
    run = project.trigger("pinned").wait_for("first", "running")
    project.deploy({"dags/dag.py": code(source % "new"), "dags/note.txt": "new note"})
    project.set("go")
    assert (run.wait().xcom("first"), run.xcom("second")) == ("old note", "old")
    assert project.run("pinned").xcom("second") == "new"
    assert run.clear("second", run_on_latest_version=False).wait().xcom("second") == "old"
    assert run.clear("second").wait().xcom("second") == "new"


def test_each_task_sees_its_file_as_if_freshly_imported(project):
    project.set("colour", "red")
    project.deploy(
        {
            "dags/state.py": code("""
            import random
            seen, colour = [], Variable.get("colour")
            with DAG("state", schedule=None):
                @task
                def look(paint=None):
                    seen.append(1)
                    if paint:
                        Variable.set("colour", paint)
                    return [len(seen), colour, random.random()]
                look() >> look("blue") >> look()
        """),
            "dags/disk.py": code("""
            marker = Path("/data/marker")
            existed = marker.exists()
            with DAG("disk", schedule=None):
                task(lambda: marker.touch(), task_id="touch")() >> task(lambda: existed, task_id="look")()
        """),
            "dags/config.txt": "deployed",
            "dags/config.py": code("""
            path = Path(__file__).with_suffix(".txt")
            text = path.read_text()
            with DAG("config", schedule=None):
                task(lambda: path.write_text("rewritten"), task_id="write")() >> task(lambda: text, task_id="look")()
        """),
            "dags/seeded.py": code("""
            import random
            random.seed(7)
            with DAG("seeded", schedule=None):
                task(lambda: random.random(), task_id="one")() >> task(lambda: random.random(), task_id="two")()
        """),
        }
    )
    run = project.run("state")
    looks = [run.xcom(name) for name in ("look", "look__1", "look__2")]
    assert [look[:2] for look in looks] == [[1, "red"], [1, "red"], [1, "blue"]]
    assert len({look[2] for look in looks}) == 3
    assert project.run("disk").xcom("look") is True
    assert project.run("config").xcom("look") == "rewritten"
    run = project.run("seeded")
    assert run.xcom("one") == run.xcom("two")


def test_a_run_follows_a_file_that_now_gives_other_tasks(project):
    project.deploy("""
        with DAG("grows", schedule=None):
            last = BashOperator(task_id="first", bash_command="touch /data/extra.csv")
            for path in Path("/data").glob("*.csv"):
                last >> BashOperator(task_id=path.stem, bash_command="true")
    """)
    assert project.run("grows").states() == {"first": "success"}
    assert project.run("grows").states() == {"first": "success", "extra": "success"}


def test_clearing_a_running_task_stops_it_before_it_runs_again(project):
    project.deploy("""
        from airflow.models import BaseOperator
        class Slow(BaseOperator):
            def execute(self, context):
                if context["ti"].try_number == 1:
                    print("begun")
                    wait_for("never")
                return Variable.get("cleaned_up")
            def on_kill(self):
                time.sleep(0.5)
                Variable.set("cleaned_up", "yes")
        with DAG("slow", schedule=None):
            Slow(task_id="work")
    """)
    run = project.trigger("slow").wait_for_log("work", "begun").clear("work").wait()
    assert (run.xcom("work"), run.tries()) == ("yes", {"work": 2})
    assert "told to stop" in run.log("work", 1)


def test_marking_a_running_task_stops_it_and_the_mark_stays(project, server):
    project.deploy("""
        with DAG("slow", schedule=None):
            BashOperator(task_id="work", bash_command="echo begun; sleep 8765") >> EmptyOperator(task_id="after")
    """)
    run = project.trigger("slow").wait_for_log("work", "begun\n").mark("work", "success").wait()
    run.wait_for_log("work", "told to stop")
    assert run.states() == {"work": "success", "after": "success"}
    until(lambda: not server.pids("sleep 8765"))


def test_a_frozen_workers_task_is_dead_before_its_retry_starts(tmp_path):
    with Server(tmp_path, LEASE_SECONDS=5) as server:
        project = server.project().deploy("""
            with DAG("leased", schedule=None):
                BashOperator(task_id="work", retries=1, retry_delay=0, bash_command=
                    "echo begun; {% if ti.try_number == 1 %} sleep 9876 {% endif %}")
        """)
        run = project.trigger("leased").wait_for_log("work", "begun\n")
        until(lambda: server.pids("sleep 9876"))
        (worker,) = server.pids("dagyard worker")
        os.kill(worker, signal.SIGSTOP)
        try:
            until(lambda: not server.pids("sleep 9876"), "the sandbox to kill the task")
            assert run.states() == {"work": "running"}
        finally:
            os.kill(worker, signal.SIGKILL)
        assert (run.wait().state, run.tries()) == ("success", {"work": 2})
        assert "worker stopped answering" in run.log("work", 1)


def test_a_task_outlives_many_leases(tmp_path):
    with Server(tmp_path, LEASE_SECONDS=5) as server:
        project = server.project().deploy(
            'with DAG("long", schedule=None):\n    BashOperator(task_id="work", bash_command="sleep 11")'
        )
        assert project.run("long").states() == {"work": "success"}


def test_a_full_worker_fits_the_usual_limit_on_open_files(tmp_path):
    command = ["sh", "-c", 'ulimit -S -n 256 && exec "$@"', "sh", *DAGYARD]
    with Server(tmp_path, command=command, ORGANIZATION_SLOTS=80) as server:
        project = server.project().deploy("""
            with DAG("wide", schedule=None, max_active_tasks=80):
                command = "mktemp -p /data; until [ $(ls /data | wc -l) = 80 ]; do sleep 1; done"
                BashOperator.partial(task_id="t").expand(bash_command=[command] * 80)
        """)
        assert project.run("wide").state == "success"


def test_a_pools_workers_die_of_sigterm_as_any_process_does(project):
    project.deploy("""
        import multiprocessing
        with DAG("pooled", schedule=None):
            @task
            def work():
                (child := multiprocessing.Process(target=time.sleep, args=[60])).start()
                time.sleep(0.5)
                child.terminate()
                child.join()
                return child.exitcode
            work()
    """)
    assert project.run("pooled").xcom("work") == -15
