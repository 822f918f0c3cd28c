"""SLAs, and Airflow 3's deadlines."""

from datetime import UTC, datetime, timedelta

import pytest

from receivers import body_of
from support import moment, until


def misses(project, count=1):
    until(lambda: project.own("GET", "/sla-misses")["total_entries"] >= count, "a miss")
    return project.own("GET", "/sla-misses")["sla_misses"]


@pytest.mark.parametrize("dialect", [2, 3])
def test_an_sla_fires_once_on_a_first_run_while_its_task_runs(server, mailbox, visitor, dialect):
    """Pitfall 9."""
    me, end = f"late{dialect}@example.com", datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=3)
    project = server.project(dialect).deploy(f"""
        def missed(dag, task_list, blocking_task_list, slas, blocking_tis):
            said = [dag.dag_id, task_list.split()[0], len(slas), *(each.task_id for each in blocking_tis)]
            Variable.set("calls", Variable.get("calls", "") + str(said))
        start = datetime.fromisoformat({(end - timedelta(days=dialect == 2)).isoformat()!r})
        with DAG("first", schedule=timedelta(days=1), start_date=start, catchup=True, sla_miss_callback=missed,
                 default_args={{"email": {me!r}}}):
            task(lambda: wait_for("go"), task_id="slow", sla=timedelta(seconds=2))()
            task(lambda: wait_for("go"), task_id="free")()
            task(lambda: 1, task_id="in_time", sla=timedelta(hours=1))()
    """)
    run = project.first_run("first")
    (miss,) = misses(project)
    assert (miss["task_id"], moment(miss["due_at"])) == ("slow", end + timedelta(seconds=2))
    assert moment(miss["noticed_at"]) >= moment(miss["due_at"])
    assert (mailbox.subjects(me), "Late by: " in body_of(mailbox.of(me)[0])) == (["slow of first missed its SLA"], True)
    until(lambda: project.variable("calls"))
    assert run.state == "running"
    project.set("go")
    run.succeeded().clear().succeeded()
    assert (len(misses(project)), len(project.messages()), project.variable("calls")) == (
        1,
        1,
        "['first', 'slow', 1, 'slow']",
    )
    assert "<td>slow</td>" in visitor.get(f"{project.page}/alerts/sla-misses?dag_id=first").text
    assert project.own("GET", "/sla-misses?dag_id=other")["sla_misses"] == []


def test_a_manual_runs_sla_counts_from_its_start_and_covers_a_task_that_has_not_begun(project, me, mailbox):
    project.deploy("""
        with DAG("manual", schedule=None):
            task(lambda: wait_for("go"), task_id="first")() >> EmptyOperator(task_id="last", sla=timedelta(seconds=1), email=os.environ["ME"])
    """)
    run = project.trigger("manual", logical_date="2020-01-01T00:00:00Z")
    assert moment(misses(project)[0]["due_at"]) == moment(project.get(run.path)["start_date"]) + timedelta(seconds=1)
    assert "State: waiting for upstream tasks" in body_of(mailbox.wait(me)[0])
    project.set("go")


def test_tasks_that_succeed_in_time_or_are_skipped_miss_nothing(project):
    project.deploy("""
        with DAG("fine", schedule=None, default_args={"sla": timedelta(seconds=5)}):
            task.short_circuit(lambda: False, task_id="stop")() >> EmptyOperator(task_id="skipped")
            BashOperator(task_id="fails", bash_command="false", sla=timedelta(seconds=6))
    """)
    project.run("fine")
    assert [miss["task_id"] for miss in misses(project)] == ["fails"]


def test_catching_up_gives_one_summary_and_the_latest_interval_alerts_by_itself(project, me, mailbox):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=20, hours=1)
    project.deploy(f"""
        with DAG("behind", schedule=timedelta(days=1), start_date=datetime.fromisoformat({start.isoformat()!r}), max_active_runs=3):
            BashOperator(task_id="work", bash_command="true", sla=timedelta(minutes=1), email=os.environ["ME"])
    """)
    project.unpause("behind")
    assert sorted(mailbox.subjects(me, 2)) == [
        "19 catch-up or backfill runs of behind began past the SLA",
        "work of behind missed its SLA",
    ]
    assert (len(misses(project)), len(project.messages())) == (20, 2)


def test_deadlines_call_their_callbacks(server):
    project = server.project(3).deploy("""
        from airflow.sdk import AsyncCallback, BaseNotifier, DeadlineAlert, DeadlineReference, SyncCallback
        async def late(context, name):
            Variable.set(name, context["dag_run"]["dag_id"])
        class Note(BaseNotifier):
            template_fields = ("text",)
            def __init__(self, text):
                self.text = text
            def notify(self, context):
                Variable.set("noted", self.text)
        with DAG("due", schedule=None, deadline=[
            DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(seconds=1), AsyncCallback(late, {"name": "queued"})),
            DeadlineAlert(DeadlineReference.FIXED_DATETIME(datetime(2020, 1, 1)), timedelta(0), SyncCallback(Note, {"text": "{{ dag_run.dag_id }} is late"})),
            DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(hours=1), AsyncCallback(late, {"name": "never"})),
            DeadlineAlert(DeadlineReference.AVERAGE_RUNTIME(), timedelta(0), AsyncCallback(late, {"name": "never"})),
        ]):
            task(lambda: (wait_for("queued"), wait_for("noted")), task_id="work")()
    """)
    project.run("due").succeeded()
    assert [project.variable(name) for name in ("queued", "noted", "never")] == ["due", "due is late", None]
    assert [miss["task_id"] for miss in misses(project)] == [None, None]
