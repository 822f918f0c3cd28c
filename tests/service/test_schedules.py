import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from dagyard.config import DataFolder
from support import DAGYARD, Run, Server, code, moment, until


def dates(runs):
    return [f"{moment(run['logical_date']):%m-%dT%H:%M}" for run in runs]


@pytest.mark.parametrize("dialect", [2, 3])
def test_pitfall_1_runs_across_clock_changes(server, dialect):
    project = server.project(dialect).deploy("""
        import pendulum
        for name, cron, start, end in [
            ("missing", "30 2 * * *", (3, 7), (3, 10)), ("repeated", "30 1 * * *", (10, 31), (11, 3)),
            ("mornings", "0 7,9 * * *", (3, 7), (3, 9)), ("hourly", "0 * * * *", (11, 1, 0), (11, 1, 2)),
        ]:
            start, end = (pendulum.datetime(2026, *day, tz="America/New_York") for day in (start, end))
            with DAG(name, schedule=cron, start_date=start, end_date=end, catchup=True, is_paused_upon_creation=False):
                EmptyOperator(task_id="tick")
    """)
    for dag_id, expected in {
        "missing": "03-07T07:30 03-08T07:30 03-09T06:30",
        "repeated": "10-31T05:30 11-01T06:30 11-02T06:30",
        "mornings": "03-07T12:00 03-07T14:00 03-08T11:00 03-08T13:00",
        "hourly": "11-01T04:00 11-01T05:00 11-01T06:00 11-01T07:00",
    }.items():
        assert dates(project.finished_runs(dag_id, len(expected.split()))) == expected.split()


@pytest.mark.parametrize(("dialect", "length", "catchup"), [(2, timedelta(days=1), "on"), (3, timedelta(), "off")])
def test_pitfall_2_the_dialect_decides_the_dates_and_the_page_shows_it(server, visitor, dialect, length, catchup):
    project = server.project(dialect).deploy("""
        with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1), max_active_runs=1):
            BashOperator(task_id="show", bash_command="echo {{ ds }} {{ data_interval_start | ts }} {{ data_interval_end | ts }}")
    """)
    run = project.first_run("daily").wait()
    project.pause("daily")
    ds, start, end = run.xcom("show").split()
    assert moment(end) == moment(project.get(run.path)["run_after"])
    assert (moment(end) - moment(start), ds) == (length, start[:10])
    assert (ds == "2024-01-01") == (catchup == "on")
    page = visitor.get(f"{project.page}/dags/daily/schedule").text
    assert f">Airflow {dialect}<" in page
    assert f">{catchup}<" in page


def assert_one_at_a_time_oldest_first(runs):
    for earlier, later in pairwise(sorted(runs, key=lambda run: run["logical_date"])):
        assert moment(earlier["end_date"]) <= moment(later["start_date"])


def test_pitfall_3_catch_up_creates_runs_as_room_appears(project):
    project.deploy("""
        with DAG("hourly", schedule="@hourly", start_date=datetime(2023, 1, 1), catchup=True, max_active_runs=1):
            @task
            def work(logical_date=None):
                if logical_date.hour == 12:
                    wait_for("go_on")
                if logical_date.hour == 13:
                    wait_for("never")
            work()
    """)
    project.unpause("hourly")
    until(lambda: len(project.runs("hourly")) == 13)
    runs = project.runs("hourly")
    assert [run["state"] for run in runs] == ["success"] * 12 + ["running"]
    assert_one_at_a_time_oldest_first(runs)

    project.clear("hourly", end_date="2023-01-01T09:00:00Z")
    assert [run["state"] for run in project.runs("hourly")] == ["queued"] * 10 + ["success"] * 2 + ["running"]
    project.set("go_on")
    until(lambda: len(project.runs("hourly")) == 14)
    runs = project.runs("hourly")
    assert_one_at_a_time_oldest_first([*runs[:10], runs[13]])
    assert moment(runs[12]["end_date"]) <= moment(runs[0]["start_date"])
    project.pause("hourly")
    project.set("never")


@pytest.mark.parametrize("dialect", [2, 3])
def test_pitfall_3_without_catch_up_a_delta_gets_one_run(server, dialect):
    project = server.project(dialect).deploy("""
        with DAG("delta", schedule=timedelta(days=365), start_date=datetime(2015, 1, 1), catchup=False):
            EmptyOperator(task_id="tick")
    """)
    project.first_run("delta").wait()
    project.pause("delta")
    assert moment(project.unpause("delta")["next_dagrun_run_after"]) > datetime.now(UTC)
    assert len(project.runs("delta")) == 1


def test_pitfall_4_a_changed_schedule_goes_on(project):
    source = """
        with DAG("moved", schedule=%r, start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, %d), catchup=True):
            EmptyOperator(task_id="tick")
    """
    project.deploy(source % ("@hourly", 1)).first_run("moved").wait()
    project.deploy(source % ("0 0 * * *", 3))
    assert dates(project.finished_runs("moved", 3)) == ["01-01T00:00", "01-02T00:00", "01-03T00:00"]


def test_a_date_that_has_a_manual_run_is_passed_over(project):
    project.deploy("""
        with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 3)):
            EmptyOperator(task_id="tick")
    """)
    project.call("POST", "/dags/daily/dagRuns", {"logical_date": "2024-01-02T00:00:00Z"})
    project.unpause("daily")
    runs = project.finished_runs("daily", 3)
    assert sorted(zip(dates(runs), (run["run_type"] for run in runs), strict=True)) == [
        ("01-01T00:00", "scheduled"),
        ("01-02T00:00", "manual"),
        ("01-03T00:00", "scheduled"),
    ]


def test_pitfall_5_two_schedulers_and_a_restart_give_one_run_for_each_cause(tmp_path):
    with Server(tmp_path) as server, (tmp_path / "second").open("w") as log:
        sockets = DataFolder(server.data).sockets
        environment = server.environment | {
            "DAGYARD_DATABASE_URL": f"postgresql://dagyard@/postgres?host={sockets}",
            "DAGYARD_REDIS_URL": f"unix://{sockets}/redis",
        }
        commands = [[*DAGYARD, role, "--data", server.data] for role in ("scheduler", "worker")]
        second = [subprocess.Popen(command, env=environment, stdout=log, stderr=log) for command in commands]
        try:
            project = server.project().deploy(
                """
                from airflow import Dataset
                start = datetime.fromisoformat(%r)
                with DAG("often", schedule=timedelta(seconds=0.25), start_date=start, end_date=start + timedelta(seconds=11.9)):
                    arms = [BashOperator(task_id=arm, bash_command="echo {{ ts }} {{ task.task_id }} >> /data/ran") for arm in "ab"]
                    arms >> EmptyOperator(task_id="join", outlets=[Dataset("joined")])
                with DAG("consumer", schedule=[Dataset("joined")], is_paused_upon_creation=False):
                    EmptyOperator(task_id="t")
                with DAG("count", schedule=None):
                    BashOperator(task_id="lines", bash_command="echo $(wc -l < /data/ran) $(sort -u /data/ran | wc -l)")
            """
                % (datetime.now(UTC) - timedelta(seconds=3)).isoformat()
            )
            project.unpause("often")
            project.finished_runs("often", 20)
            os.kill(*server.pids("dagyard scheduler"), signal.SIGKILL)
            runs = project.finished_runs("often", 48)
            counted = project.run("count").xcom("lines")

            def consumed():
                paths = [
                    f"/dags/consumer/dagRuns/{run['dag_run_id']}/upstreamAssetEvents"
                    for run in project.runs("consumer")
                ]
                return [event["id"] for path in paths for event in project.get(path)["asset_events"]]

            until(lambda: len(set(consumed())) == 48)
            assert len(consumed()) == 48
        finally:
            for process in second:
                process.terminate()
                process.wait()
        assert [run["state"] for run in runs] == ["success"] * 48
        starts = [moment(run["logical_date"]) for run in runs]
        assert {later - earlier for earlier, later in pairwise(starts)} == {timedelta(seconds=0.25)}
        assert counted == "96 96"
        assert "Traceback" not in server.output + (tmp_path / "second").read_text()


TIMETABLE = """
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

class Weekdays(Timetable):
    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after.subtract(hours=5), run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        day = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        while day.weekday() > 4:
            day = day.add(days=%s)
        return DagRunInfo.interval(day, day.add(days=1)) if day <= restriction.latest else None
"""
USES_TIMETABLE = code("""
    from weekdays import Weekdays
    with DAG("own", schedule=Weekdays(), start_date=datetime(2024, 1, 4), end_date=datetime(2024, 1, 9), max_active_runs=2):
        BashOperator(task_id="show", bash_command="echo {{ data_interval_start | ts }}")
""")


def test_a_timetable_of_ones_own_gives_scheduled_and_manual_runs(project):
    project.deploy({"dags/own.py": USES_TIMETABLE, "plugins/weekdays.py": TIMETABLE % 1}).unpause("own")
    assert dates(project.finished_runs("own", 4)) == ["01-04T00:00", "01-05T00:00", "01-08T00:00", "01-09T00:00"]
    assert project.run("own", logical_date="2024-01-06T12:00:00Z").xcom("show") == "2024-01-06T07:00:00+00:00"


def test_a_timetable_that_fails_says_so_on_the_page(project, visitor):
    project.deploy({"dags/own.py": USES_TIMETABLE, "plugins/weekdays.py": TIMETABLE % "1 / 0"}).unpause("own")
    page = until(
        lambda: (text := visitor.get(f"{project.page}/dags/own").text) and "The timetable failed" in text and text
    )
    assert "ZeroDivisionError" in page
    assert "plugins/weekdays.py, line 11" in page


def test_a_start_date_that_follows_the_clock_is_read_afresh(project):
    project.deploy("""
        late = timedelta(days=2) if Path("/data/two-days-later").exists() else timedelta()
        with DAG("moving", schedule="@daily", start_date=datetime.now() - timedelta(days=5) + late, max_active_runs=1):
            EmptyOperator(task_id="tick")
        with DAG("pass_time", schedule=None):
            BashOperator(task_id="touch", bash_command="touch /data/two-days-later")
    """)
    project.run("pass_time")
    earliest = datetime.now(UTC) - timedelta(days=3)
    first = project.get(project.first_run("moving").path)
    assert moment(first["logical_date"]) >= earliest


def test_a_run_dated_in_the_future_waits_for_its_time(project):
    project.deploy('with DAG("later", schedule=None):\n    EmptyOperator(task_id="tick")')
    due = datetime.now(UTC) + timedelta(seconds=2)
    run = project.run("later", logical_date=due.isoformat())
    assert moment(project.get(run.path)["start_date"]) >= due


def test_pausing_lets_a_running_task_finish_and_starts_no_other(project):
    project.deploy("""
        with DAG("two", schedule=None):
            task(lambda: wait_for("go"), task_id="first")() >> BashOperator(task_id="second", bash_command="true")
        with DAG("other", schedule=None):
            BashOperator(task_id="only", bash_command="true")
    """)
    run = project.trigger("two").wait_for("first", "running")
    project.pause("two")
    queued = Run(project, "two", project.call("POST", "/dags/two/dagRuns", {})["dag_run_id"])
    project.set("go")
    run.wait_for("first", "success")
    project.run("other")
    assert (run.states()["second"], queued.state) == ("scheduled", "queued")
    project.unpause("two")
    assert (run.wait().state, queued.wait().state) == ("success", "success")


def test_a_dag_that_starts_in_a_thousand_years_holds_up_nothing(tmp_path):
    with Server(tmp_path) as server:
        project = server.project().deploy('DAG = DAG("far", schedule="@daily", start_date=datetime(2999, 1, 1))')
        assert project.unpause("far")["next_dagrun_run_after"] == "2999-01-02T00:00:00Z"
        for _ in range(2):
            project.deploy('DAG = DAG("far", schedule="@daily", start_date=datetime(2999, 1, 1))')
        assert "Traceback" not in server.output
