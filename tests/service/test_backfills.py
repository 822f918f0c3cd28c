from support import Run, submit, until

DAILY = """
    with DAG("dag", schedule="@daily", start_date=datetime(2024, 6, 1), end_date=datetime(2024, 5, 1), catchup=False, params={"fail": ""}):
        @task
        def work(ds=None, params=None):
            wait_for("go")
            assert ds != params["fail"]
            return ds
        work()
"""


def fill(project, first="2024-01-01", last="2024-01-05", path="", **body):
    return project.request(
        "POST",
        f"/backfills{path}",
        {"dag_id": "dag", "from_date": f"{first}T00:00:00Z", "to_date": f"{last}T00:00:00Z"} | body,
    )


def ended(project, response):
    assert response.ok, response.text
    path = f"/backfills/{response.json()['id']}"
    until(lambda: project.get(path)["completed_at"], "the backfill's end")
    return project.get(path)["progress"]


def test_a_backfill_keeps_to_its_limit_and_order_and_ignores_the_dags_dates(project):
    project.deploy(DAILY).unpause("dag")
    started = fill(project, max_active_runs=2, run_backwards=True)
    assert sorted(run["logical_date"][:10] for run in project.runs("dag")) == ["2024-01-04", "2024-01-05"]
    assert project.get(f"/backfills/{started.json()['id']}")["progress"] == {"running": 2, "waiting": 3}
    assert fill(project).status_code == 409
    project.set("go")
    assert ended(project, started) == {"success": 5}
    first = project.runs("dag", order_by="logical_date")[0]
    assert (first["run_type"], first["data_interval_end"]) == ("backfill", "2024-01-02T00:00:00Z")
    assert Run(project, "dag", first["dag_run_id"]).xcom("work") == "2024-01-01"


def test_dates_that_have_runs_are_run_again_only_if_asked(project):
    project.deploy(DAILY).unpause("dag")
    project.set("go")
    assert ended(project, fill(project, last="2024-01-03", dag_run_conf={"fail": "2024-01-02"})) == {
        "success": 2,
        "failed": 1,
    }
    counts = {
        kind: fill(project, path="/dry_run", reprocess_behavior=kind).json()["total_entries"]
        for kind in ("none", "failed", "completed")
    }
    assert counts == {"none": 2, "failed": 3, "completed": 5}
    again = fill(project, reprocess_behavior="failed", dag_run_conf={})
    assert ended(project, again) == {"success": 3, "already exists": 2}
    dates = project.get(f"/backfills/{again.json()['id']}/dag_runs")["backfill_dag_runs"]
    assert [(date["sort_ordinal"], date["dag_run_state"]) for date in dates[:2]] == [(1, None), (2, "success")]
    assert Run(project, "dag", dates[1]["dag_run_id"]).clear().wait().tries() == {"work": 3}


def test_pausing_and_cancelling_let_started_runs_finish(project):
    project.deploy(DAILY).unpause("dag")
    path = f"/backfills/{fill(project, max_active_runs=1).json()['id']}"
    project.call("PUT", f"{path}/pause")
    project.set("go")
    project.finished_runs("dag", 1)
    assert project.get(path)["progress"] == {"success": 1, "waiting": 4}
    project.call("DELETE", "/variables/go")
    project.call("PUT", f"{path}/unpause")
    assert project.call("PUT", f"{path}/cancel")["completed_at"]
    project.set("go")
    project.finished_runs("dag", 2)
    assert project.get(path)["progress"] == {"success": 2, "cancelled": 3}
    assert project.request("PUT", f"{path}/unpause").status_code == 409


def test_what_cannot_be_backfilled_is_refused_with_the_reason(project):
    project.deploy("""
        with DAG("dag", schedule="* * * * *", start_date=datetime(2024, 1, 1), catchup=False):
            EmptyOperator(task_id="a", depends_on_past=True)
        manual = DAG("manual", schedule=None)
    """)
    for reason, body in {
        "over 20,000 dates": {"last": "2024-03-01"},
        "after its last": {"first": "2024-02-01"},
        "whose time has come": {"first": "2999-01-01", "last": "2999-01-02"},
        "backwards": {"run_backwards": True},
        "no schedule": {"dag_id": "manual"},
    }.items():
        assert reason in fill(project, **body).json()["detail"]
    assert project.get("/backfills")["total_entries"] == 0


def test_a_timetable_of_ones_own_gives_the_dates(project):
    project.deploy("""
        from airflow.timetables.interval import CronDataIntervalTimetable
        class Weekdays(CronDataIntervalTimetable):
            pass
        with DAG("dag", schedule=Weekdays("0 0 * * 1-5", "UTC"), start_date=datetime(2999, 1, 1)):
            EmptyOperator(task_id="a")
    """).unpause("dag")
    assert ended(project, fill(project, last="2024-03-31")) == {"success": 65}


def test_the_page_counts_the_runs_before_it_starts_them(project, visitor):
    project.deploy(DAILY).unpause("dag")
    page, fields = (
        f"{project.page}/dags/dag/backfills",
        {"first": "2024-01-01", "last": "2024-01-03", "reprocess": "none", "max_active_runs": 1},
    )
    assert "3 runs, from" in submit(visitor, page, **fields).text
    assert not project.runs("dag")
    assert "Cancel the rest" in submit(visitor, page, start="", **fields).text
    number = project.get("/backfills")["backfills"][0]["id"]
    assert 'data-state="cancelled"' in submit(visitor, f"{page}/{number}", page, action="cancel").text
    project.set("go")
