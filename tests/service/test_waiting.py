"""Tasks and DAGs that wait: for a person, a trigger, a watcher or a partition."""

import re

from support import Run, submit, until

HITL = "from airflow.providers.standard.operators.hitl import *\n        from airflow.sdk import Param\n"


def answer(run, task_id, *options, **body):
    path = f"{run.wait_for(task_id, 'awaiting_input').path}/taskInstances/{task_id}/-1/hitlDetails"
    return run.project.request("PATCH", path, {"chosen_options": options} | body)


def test_an_answer_is_checked_and_given_once(server):
    project = server.project(3).deploy(f"""
        {HITL}
        with DAG("dag", params={{"unrelated": 1}}):
            ask = ApprovalOperator(task_id="ask", subject="Ship {{{{ run_id }}}}?", params={{"count": Param(type="integer")}})
            task(lambda answer: [answer["params_input"], answer["responded_by_user"]["name"]], task_id="read")(ask.output)
            HITLOperator(task_id="not_mine", subject="?", options=["a"], assigned_users={{"id": "1", "name": "boss@acme.example"}})
    """)
    run = project.trigger("dag", dag_run_id="v2").wait_for("not_mine", "awaiting_input")
    assert "not one of the options" in answer(run, "ask", "Maybe").json()["detail"]
    assert "exactly one" in answer(run, "ask", "Approve", "Reject").json()["detail"]
    assert "not valid" in answer(run, "ask", "Approve", params_input={"count": "many"}).json()["detail"]
    assert answer(run, "not_mine", "a").status_code == 403
    waiting = project.get("/dags/~/dagRuns/~/hitlDetails", response_received=False, task_id="ask")["hitl_details"]
    assert [(each["subject"], list(each["params"])) for each in waiting] == [("Ship v2?", ["count"])]
    assert answer(run, "ask", "Approve", params_input={"count": 3}).ok
    assert run.wait_for("read", "success").xcom("read") == [{"count": 3}, "owner@acme.example"]
    assert (
        project.request(
            "PATCH", f"{run.path}/taskInstances/ask/-1/hitlDetails", {"chosen_options": ["Reject"]}
        ).status_code
        == 409
    )
    assert run.tries()["ask"] == 1
    project.call("PATCH", run.path, {"state": "failed"})
    assert run.states()["not_mine"] == "failed"


def test_a_function_asks_twice_and_is_answered_on_the_page(server, visitor):
    project = server.project(3).deploy(f"""
        {HITL}
        with DAG("dag"):
            @task
            def work():
                first = request_input(subject="<b>Which</b>?", options=["x", "y"], multiple=True, params={{"n": 1, "note": ""}})
                second = request_input(subject="Sure?", options=["yes"])
                late = request_input(subject="Late?", options=["no"], defaults="no", timeout=timedelta(seconds=0.1))
                return [first["chosen_options"], first["params_input"], second["chosen_options"], late["responded_by_user"]]
            work()
    """)
    run = project.trigger("dag").wait_for("work", "awaiting_input")
    url = f"{run.page}/tasks/work/answer"
    page = visitor.get(url).text
    assert "&lt;b&gt;Which" in page
    fields = {"asked_at": re.search(r'name="asked_at" value="(.*?)"', page)[1], "param-n": "7", "param-note": "hi"}
    submit(visitor, url, option=["0", "1"], **fields)
    until(lambda: "Sure?" in visitor.get(url).text)
    assert "asked again" in submit(visitor, url, option="0", **fields).text
    assert answer(run, "work", "yes").ok
    assert run.wait().xcom("work") == [["x", "y"], {"n": 7, "note": "hi"}, ["yes"], None]


def test_what_a_trigger_logs_goes_to_its_own_task_masked(project):
    project.set("api_token", "hunter2hunter2")
    project.deploy(
        {
            "plugins/talking.py": """
import asyncio
from airflow.models import Variable
from airflow.triggers.base import BaseTrigger, TriggerEvent
class Talking(BaseTrigger):
    def __init__(self, word):
        self.word = word
    def serialize(self):
        return "talking.Talking", {"word": self.word}
    async def run(self):
        self.log.info("said %s %s", self.word, await asyncio.to_thread(Variable.get, "api_token"))
        yield TriggerEvent(1)
""",
            "dags/dag.py": """
from airflow.models import DAG, BaseOperator
from talking import Talking
class Waits(BaseOperator):
    def execute(self, context, event=None):
        print("resumed") if event else self.defer(trigger=Talking(self.task_id), method_name="execute")
with DAG("dag", schedule=None):
    Waits(task_id="one"), Waits(task_id="two")
""",
        }
    )
    log = project.run("dag").log("one")
    assert re.search(r"Deferred.*said one \*\*\*.*resumed", log, re.DOTALL)
    assert "two" not in log


def test_a_watcher_updates_its_asset_each_time_while_the_dag_is_on(server):
    project = server.project(3).deploy("""
        from airflow.providers.standard.triggers.file import FileDeleteTrigger
        from airflow.sdk import Asset, AssetWatcher
        inbox = Asset("inbox", watchers=[AssetWatcher(name="w", trigger=FileDeleteTrigger("/tmp/flag", poke_interval=0.05))])
        with DAG("dag", schedule=[inbox]):
            task(lambda triggering_asset_events: triggering_asset_events[inbox][0].extra, task_id="read")()
        with DAG("drop"):
            BashOperator(task_id="touch", bash_command="touch /tmp/flag")
    """)
    project.unpause("dag")
    for count in (1, 2):
        project.run("drop")
        runs = project.finished_runs("dag", count)
    assert Run(project, "dag", runs[1]["dag_run_id"]).xcom("read") == {"from_trigger": True, "payload": True}
    project.pause("dag")


def update(project, name, **body):
    (asset,) = project.get("/assets", name_pattern=name)["assets"]
    project.call("POST", "/assets/events", {"asset_id": asset["id"]} | body)


def test_a_time_that_also_needs_an_asset_takes_one_event_for_each_run(server):
    project = server.project(3).deploy("""
        from airflow.sdk import Asset, AssetAndTimeSchedule, CronTriggerTimetable
        both = AssetAndTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), assets=[Asset("raw")])
        with DAG("dag", schedule=both, start_date=datetime(2024, 1, 1), catchup=True):
            EmptyOperator(task_id="a")
    """)
    project.unpause("dag")
    assert not project.runs("dag")
    for count in (1, 2):
        update(project, "raw")
        runs = project.finished_runs("dag", count)
    assert [run["logical_date"][:10] for run in runs] == ["2024-01-01", "2024-01-02"]


def test_partitions_line_up_fan_out_and_come_from_a_cron(server):
    project = server.project(3).deploy("""
        from airflow.sdk import Asset, CronPartitionTimetable, FanOutMapper, PartitionedAssetTimetable, StartOfDayMapper, StartOfQuarterMapper, QuarterWindow
        left, right = Asset("left"), Asset("right")
        with DAG("cron", schedule=CronPartitionTimetable("0 5 * * *", timezone="UTC", run_offset=-1), catchup=True, start_date=datetime(2024, 5, 2), end_date=datetime(2024, 5, 3)):
            EmptyOperator(task_id="a", outlets=[left])
        both = DAG("both", schedule=PartitionedAssetTimetable(assets=left & right, default_partition_mapper=StartOfDayMapper()))
        months = FanOutMapper(upstream_mapper=StartOfQuarterMapper(), window=QuarterWindow())
        spread = DAG("spread", schedule=PartitionedAssetTimetable(assets=left, default_partition_mapper=months))
    """)
    for dag_id in ("both", "spread", "cron"):
        project.unpause(dag_id)
    assert [run["partition_key"] for run in project.finished_runs("cron", 1)] == ["2024-05-01T05:00:00"]
    assert [run["partition_key"] for run in project.finished_runs("spread", 3)] == ["2024-04", "2024-05", "2024-06"]
    for key in ("not a time", "2024-05-02T00:00:00", "2024-05-01T23:00:00"):
        update(project, "right", partition_key=key)
    (run,) = project.finished_runs("both", 1)
    assert (run["partition_key"], run["partition_date"]) == ("2024-05-01", "2024-05-01T00:00:00Z")
    assert project.get(f"{Run(project, 'both', run['dag_run_id']).path}/upstreamAssetEvents")["total_entries"] == 2
