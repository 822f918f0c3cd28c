"""What real DAG code does that the conformance suite does not sample."""

import re

import pytest

from support import Run, code, until


def test_params_are_a_plain_dict(project):
    project.deploy("""
        import json
        with DAG("dag", schedule=None, params={"a": 1}):
            BashOperator(task_id="template", bash_command="echo '{{ params | tojson }}'")
            task(lambda params: json.dumps(params | {"c": 3}), task_id="code")()
    """)
    run = project.run("dag", conf={"b": 2})
    assert (run.xcom("template"), run.xcom("code")) == ('{"a": 1, "b": 2}', '{"a": 1, "b": 2, "c": 3}')


def test_a_key_that_only_1_10_had_does_not_replace_a_functions_own_default(project):
    project.deploy("""
        from airflow.operators.python import PythonOperator
        with DAG("dag", schedule=None):
            task(lambda tables="mine", **kwargs: [tables, kwargs.get("end_date", "mine")], task_id="new")()
            PythonOperator(task_id="old", python_callable=lambda **kwargs: kwargs["end_date"], provide_context=True)
    """)
    run = project.run("dag", logical_date="2024-05-06T00:00:00Z")
    assert (run.xcom("new"), run.xcom("old")) == (["mine", "mine"], "2024-05-06")


def test_processes_and_threads_of_a_task_each_get_their_own_answers(project):
    for number in range(4):
        project.set(f"v{number}", str(number))
    project.deploy("""
        import multiprocessing, multiprocessing.dummy
        def read(number):
            return {Variable.get(f"v{number}") for _ in range(40)} == {str(number)}
        with DAG("dag", schedule=None):
            @task
            def work():
                return [kind.Pool(4).map(read, range(4)) for kind in (multiprocessing, multiprocessing.dummy)]
            work()
    """)
    run = project.run("dag")
    assert run.xcom("work") == [[True] * 4] * 2
    assert "Error" not in run.log("work")


def test_bash_has_a_process_group_of_its_own(project, server):
    project.deploy(r"""
        def bash(name, command, **options):
            return BashOperator(task_id=name, bash_command=command, **options)
        with DAG("dag", schedule=None):
            bash("kills_group", "trap 'trap \"\" TERM; kill 0' EXIT; sleep 20 & echo ok")
            background = bash("background", "nohup sh -c 'sleep 1; touch /tmp/late' >/dev/null 2>&1 &")
            background >> bash("sees_it", "until test -e /tmp/late; do sleep 0.1; done")
            slow = bash("slow", "sh -c 'trap \"touch /tmp/cleaned; exit\" TERM; sleep 5432 & wait'; echo", execution_timeout=3)
            slow >> bash("cleaned", "test -e /tmp/cleaned", trigger_rule="all_done")
            bash("crashes", "kill -9 $PPID; sleep 5432")
    """)
    states = project.run("dag").states()
    assert {name for name, state in states.items() if state != "success"} == {"slow", "crashes"}
    until(lambda: not server.pids("sleep 5432"))


def test_operators_see_what_airflow_shows_them(project):
    project.deploy(
        {
            "dags/q.sql": "select {{ 1 + 1 }}",
            "dags/a.py": code("""
            import io, logging
            from airflow.models import BaseOperator
            from airflow.utils.log.secrets_masker import mask_secret
            class Own(BaseOperator):
                template_fields, template_ext = ["sql"], [".sql"]
                def __init__(self, sql, **kwargs):
                    self.sql, self.conn = sql, kwargs.get("default_args", {}).get("conn")
                    super().__init__(**kwargs)
                def prepare_template(self):
                    self.sql = self.sql.upper()
                def execute(self, context):
                    sys.stdout.reconfigure(encoding="utf-8")
                    sys.stdout = io.TextIOWrapper(sys.stdout.buffer)
                    self.log.addHandler(logging.FileHandler("/opt/airflow/logs/own.log"))
                    mask_secret("made-up-token")
                    print("made-up-token")
                    return [self.sql, self.conn]
            with DAG("dag", schedule=None, default_args={"conn": "warehouse"}):
                own = Own(task_id="own", sql="q.sql")
                own.retry_delay, own.weight_rule, own.trigger_rule = 10, "absolute", "all_done"
        """),
        }
    )
    run = project.run("dag")
    assert (run.xcom("own"), run.log("own")) == (["SELECT 2", "warehouse"], "***\n")


def test_code_that_hooks_into_logging_sees_every_record(project):
    project.deploy("""
        import logging
        from unittest import mock
        def speak():
            seen, own = [], logging.getLogger("own.part")
            own.info("plain %d", 1)
            own.debug("quiet")
            own.warning("%(name)s", {"name": "mapped"})
            own.info("%d", "not a number")
            own.addFilter(refuse := lambda record: False)
            own.info("filtered")
            own.removeFilter(refuse)
            with mock.patch.object(logging.Logger, "callHandlers", lambda _, record: seen.append(record.funcName)):
                own.info("taken")
            (handler := logging.Handler()).emit = lambda record: seen.append(record.funcName)
            logging.getLogger("own").addHandler(handler)
            own.info("shared")
            return seen
        with DAG("dag", schedule=None):
            task(speak)()
    """)
    run = project.run("dag")
    lines = re.findall(r"(?m)^\[[-\d]{10} [:\d]{8},\d{3}\] (.*)", log := run.log("speak"))
    assert (lines, run.xcom("speak")) == (["INFO - plain 1", "WARNING - mapped", "INFO - shared"], ["speak"] * 2)
    assert "--- Logging error ---" in log


def test_an_xcom_of_a_class_with_its_own_serialize(project):
    project.deploy("""
        class Money:
            __version__ = 2
            def __init__(self, cents):
                self.cents = cents
            def serialize(self):
                return {"cents": self.cents}
            @staticmethod
            def deserialize(data, version):
                return Money(data["cents"] * version)
        with DAG("dag", schedule=None):
            task(lambda money: money.cents, task_id="take")(task(lambda: Money(21), task_id="give")())
    """)
    assert project.run("dag").xcom("take") == 42


def test_pitfall_13_a_large_xcom_arrives_whole_and_one_past_the_limit_fails_its_task(project):
    project.deploy("""
        with DAG("dag", schedule=None):
            task(lambda rows: [len(rows), rows[-1]], task_id="take")(task(lambda: list(range(10**6)), task_id="give")())
            task(lambda: "x" * (100 * 2**20), task_id="too_much")()
    """)
    run = project.run("dag")
    assert (run.xcom("take"), run.states()["too_much"]) == ([10**6, 10**6 - 1], "failed")
    assert "The XCom is 104,857,602 bytes; the limit is 104,857,600" in run.log("too_much")


@pytest.mark.parametrize("dialect", [2, 3])
def test_pitfall_20_clearing_mapped_tasks(server, dialect):
    project = server.project(dialect)
    project.set("count", "3")
    project.deploy("""
        with DAG("dag", schedule=None):
            @task_group
            def g(item):
                return task(lambda n: n * 10, task_id="b")(task(lambda n: n + 1, task_id="a")(item))
            items = task(lambda: list(range(int(Variable.get("count")))), task_id="items")()
            task(lambda values: list(values), task_id="all")(g.expand(item=items))
    """)
    run = project.run("dag").clear(["g.a", 1], include_downstream=True).wait()
    assert {name for name, tries in run.tries().items() if tries == 2} == {"g.a[1]", "g.b[1]", "all"}
    project.set("count", "2")
    run.clear("items", include_downstream=True).wait()
    assert (run.states()["g.a[2]"], run.states()["g.b[2]"], run.xcom("all")) == ("removed", "removed", [10, 20])
    project.set("count", "4")
    run.clear("items", include_downstream=True).wait()
    assert (set(run.states().values()), run.xcom("all")) == ({"success"}, [10, 20, 30, 40])


CALLBACKS = """
    def note(kind):
        def callback(context):
            calls = Variable.get("calls", default_var="")
            Variable.set("calls", f"{calls}{kind} {context['ti'].try_number} {context.get('exception')}; ")
        return callback
    callbacks = {f"on_{kind}_callback": note(kind) for kind in ("retry", "failure", "success")}
"""


def test_callbacks_are_called_once_when_the_tasks_process_died(project, visitor):
    project.deploy(
        CALLBACKS
        + """
    with DAG("dag", schedule=None, default_args=callbacks):
        @task(retries=1, retry_delay=0)
        def work(ti=None):
            if ti.try_number == 2:
                wait_for("calls")
            os._exit(5)
        work()
    """
    )
    run = project.run("dag")
    until(lambda: "not called yet" not in visitor.get(run.page).text)
    died = "The task's process exited with code 5."
    assert project.variable("calls") == f"retry 1 {died}; failure 2 {died}; "


def test_clearing_a_running_task_raises_no_false_alarm(project):
    project.deploy(
        CALLBACKS
        + """
    with DAG("dag", schedule=None, default_args=callbacks):
        task(lambda ti: ti.try_number == 1 and (print("begun"), wait_for("never")), task_id="work")()
    """
    )
    project.trigger("dag").wait_for_log("work", "begun").clear("work").wait()
    assert project.variable("calls") == "retry 1 The task was stopped.; success 2 None; "


def test_a_dags_callback_may_be_a_notifier_and_may_query_the_run(project, visitor):
    project.deploy("""
        from airflow.models import DagModel, DagRun, TaskInstance, XCom
        from airflow.notifications.basenotifier import BaseNotifier
        from airflow.utils.session import provide_session
        class Tell(BaseNotifier):
            template_fields = ["text"]
            text = "{{ dag.dag_id }} {{ dag_run.state }} at {{ ti.task_id }}"
            @provide_session
            def notify(self, context, session=None):
                mine = session.query(TaskInstance).filter(TaskInstance.run_id == context["run_id"])
                print(self.text, [ti.task_id for ti in mine.filter(TaskInstance.state != "success").order_by(TaskInstance.task_id.desc())])
                print(mine.count(), DagRun.find(dag_id="dag")[0].state, XCom.get_one(run_id=context["run_id"], task_id="good"))
                print(session.query(DagModel.is_paused).filter_by(dag_id="dag").scalar())
                session.execute("DELETE FROM xcom")
        with DAG("dag", schedule=None, on_failure_callback=Tell()):
            BashOperator(task_id="good", bash_command="echo 7") >> BashOperator(task_id="bad", bash_command="false") >> EmptyOperator(task_id="last")
    """)
    run = project.run("dag")
    page = until(lambda: (text := visitor.get(run.page).text) and "not called yet" not in text and text)
    assert "dag failed at bad [&#x27;last&#x27;, &#x27;bad&#x27;]\n3 failed 7\nFalse\n" in page
    assert "no Airflow database to write to or to run SQL on" in page


def test_depends_on_past_holds_a_task_until_the_past_is_mended(project, visitor):
    project.deploy("""
        with DAG("dag", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2)):
            BashOperator(task_id="load", bash_command="true", wait_for_downstream=True) >> \\
                BashOperator(task_id="check", bash_command="test {{ ds }} != 2024-01-01")
    """)
    first = project.first_run("dag").wait()
    second = Run(project, "dag", project.runs("dag")[1]["dag_run_id"])
    assert "It depends on the past" in visitor.get(second.page).text
    first.mark("check", "success")
    assert second.wait().state == "success"


def test_a_mapped_task_keeps_to_its_own_limit(project, visitor):
    project.deploy("""
        with DAG("dag", schedule=None):
            task(lambda n: wait_for("go"), task_id="each", max_active_tis_per_dag=2).expand(n=list(range(5)))
            BashOperator(task_id="other", bash_command="true")
    """)
    run = project.trigger("dag").wait_for("other", "success")
    assert sorted(run.states().values()) == ["running"] * 2 + ["scheduled"] * 3 + ["success"]
    assert "max_active_tis_per_dag of 2" in visitor.get(run.page).text
    project.set("go")
    assert run.wait().state == "success"


def test_setup_and_teardown_as_a_block_and_when_cleared(project):
    project.deploy("""
        from airflow.decorators import setup, teardown
        with DAG("dag", schedule=None):
            @setup
            def make(params=None):
                assert not params.get("fail")
            @teardown
            def remove(made):
                pass
            with remove(make()):
                EmptyOperator(task_id="a") >> EmptyOperator(task_id="b", trigger_rule="all_done")
    """)
    run = project.run("dag").clear("b").wait()
    assert run.tries() == {"make": 2, "a": 1, "b": 2, "remove": 2}
    states = project.run("dag", conf={"fail": True}).states()
    assert states == {"make": "failed"} | dict.fromkeys(["a", "b", "remove"], "upstream_failed")


def test_marking_a_run_stops_its_tasks(project):
    project.deploy("""
        with DAG("dag", schedule=None):
            BashOperator(task_id="slow", bash_command="echo begun; sleep 600") >> EmptyOperator(task_id="after")
    """)
    run = project.trigger("dag").wait_for_log("slow", "begun\n")
    assert project.call("PATCH", run.path, {"state": "failed", "note": "by hand"})["note"] == "by hand"
    assert run.wait_for_log("slow", "told to stop").states() == {"slow": "failed", "after": "skipped"}
    project.call("PATCH", run.path, {"state": "success"})
    assert (run.state, set(run.states().values())) == ("success", {"success"})


def test_a_dag_pauses_after_its_limit_of_failures(project):
    project.deploy(
        'with DAG("dag", schedule=None, max_consecutive_failed_dag_runs=2):\n    BashOperator(task_id="t", bash_command="false")'
    )
    assert [project.run("dag") and project.get("/dags/dag")["is_paused"] for _ in range(2)] == [False, True]


TRIGGER = """
import asyncio, os
from airflow.models import Variable
from airflow.triggers.base import BaseTrigger, TriggerEvent
class Until(BaseTrigger):
    def __init__(self, name):
        self.name = name
    def serialize(self):
        return "until.Until", {"name": self.name}
    async def run(self):
        assert self.name != "broken", "no such luck"
        while not Variable.get(self.name, default_var=None):
            await asyncio.sleep(0.1)
        yield TriggerEvent(os.getpid())
"""


def test_deferred_tasks_hold_no_slot_and_share_one_process(project):
    project.call("POST", "/pools", {"name": "one", "slots": 1})
    project.deploy(
        {
            "plugins/until.py": TRIGGER,
            "dags/a.py": code("""
            from airflow.models import BaseOperator
            from airflow.sensors.time_delta import TimeDeltaSensorAsync
            from until import Until
            class Wait(BaseOperator):
                def execute(self, context):
                    context["ti"].xcom_push("before", 1)
                    name = self.task_id.rstrip("123")
                    self.defer(trigger=Until(name), method_name="back", timeout=1 if name == "never" else None)
                def back(self, context, event):
                    return event
            with DAG("dag", schedule=None, default_args={"pool": "one"}):
                for name in ("go1", "go2", "go3", "never", "broken"):
                    Wait(task_id=name)
                TimeDeltaSensorAsync(task_id="clock", delta=timedelta(days=1), timeout=10**6)
        """),
        }
    )
    run = project.trigger("dag").wait_for("never", "failed").wait_for("broken", "failed").wait_for("clock", "deferred")
    until(lambda: [run.states()[f"go{n}"] for n in (1, 2, 3)] == ["deferred"] * 3)
    assert ("The trigger timed out" in run.log("never"), "no such luck" in run.log("broken")) == (True, True)
    project.set("go")
    run.mark("clock", "skipped").wait()
    assert len({run.xcom(f"go{n}") for n in (1, 2, 3)}) == 1
    assert (run.xcom("go1", "before"), run.tries()["go1"]) == (1, 1)


@pytest.mark.parametrize(("dialect", "runs"), [(2, [[1], [2, 3]]), (3, [[1], [2], [3]])])
def test_asset_events_from_the_api_wait_for_room(server, dialect, runs):
    project = server.project(dialect).deploy("""
        from airflow.datasets import Dataset
        with DAG("dag", schedule=[Dataset("s3://bucket/orders/")], max_active_runs=1):
            task(lambda: wait_for("go"), task_id="t")()
    """)
    project.unpause("dag")
    (asset,) = project.get("/assets")["assets"]
    assert asset["uri"] == "s3://bucket/orders"
    project.call("POST", "/datasets/events", {"dataset_uri": asset["uri"], "extra": {"n": 1}}, api=1)
    until(lambda: project.runs("dag"))
    for number in (2, 3):
        project.call("POST", "/assets/events", {"asset_id": asset["id"], "extra": {"n": number}})
    project.set("go")
    paths = [
        f"/dags/dag/dagRuns/{run['dag_run_id']}/upstreamAssetEvents" for run in project.finished_runs("dag", len(runs))
    ]
    assert [[event["extra"]["n"] for event in project.get(path)["asset_events"]] for path in paths] == runs


def test_an_alias_and_a_schedule_by_asset_or_time(server):
    project = server.project(3).deploy("""
        from airflow.sdk import Asset, AssetAlias, AssetOrTimeSchedule, CronTriggerTimetable, Metadata
        alias, daily = AssetAlias("exports"), CronTriggerTimetable("@daily", timezone="UTC")
        with DAG("produce"):
            @task(outlets=[alias])
            def work():
                yield Metadata(Asset("file"), {"rows": 3}, alias=alias)
            work()
        dates = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, 1), "catchup": True}
        with DAG("consume", schedule=AssetOrTimeSchedule(timetable=daily, assets=alias), **dates):
            task(lambda inlet_events: [event.extra for event in inlet_events[alias]], task_id="t", inlets=[alias])()
    """)
    first = project.first_run("consume").wait()
    project.run("produce")
    runs = project.finished_runs("consume", 2)
    assert [run["run_type"] for run in runs] == ["scheduled", "asset_triggered"]
    assert (first.xcom("t"), Run(project, "consume", runs[1]["dag_run_id"]).xcom("t")) == ([], [{"rows": 3}])


def test_operators_from_a_plugin_of_airflow_1_10(project):
    project.deploy(
        {
            "plugins/__init__.py": "from airflow.plugins_manager import AirflowPlugin\nimport operators\n"
            "class Mine(AirflowPlugin):\n    name, operators = 'mine', [operators.Stage]",
            "plugins/operators/__init__.py": "from airflow.models import BaseOperator\n"
            "class Stage(BaseOperator):\n    def execute(self, context):\n        return 'staged'",
            "plugins/broken.py": "AirflowPlugin",
            "dags/a.py": code("""
            from airflow.operators import Stage
            from airflow.operators.mine import Stage as Same
            with DAG("dag", schedule=None):
                Stage(task_id="a") >> Same(task_id="b")
        """),
        }
    )
    assert project.run("dag").xcom("b") == "staged"


def test_queries_wrapped_in_sqlalchemy_and_set_state(project, networked):
    project.deploy("""
        from airflow.lineage.entities import File
        from airflow.models import DagRun, Log, Pool, TaskInstance as TI
        from airflow.api.client.local_client import Client
        from airflow.settings import Session
        from sqlalchemy import and_, desc, func, not_, or_
        with DAG("d", schedule=None) as dag:
            @task(outlets=[File("/tmp/x")])
            def look(dag_run):
                query = Session().query
                dag_run.get_task_instance("later").set_state("skipped")
                try:
                    query(Log).filter(Log.dttm < 1).delete()
                except Exception as error:
                    refusal = str(error)[:19]
                return [
                    query(TI).order_by(desc(TI.task_id)).first().task_id,
                    query(TI).filter(and_(TI.dag_id == "d", or_(TI.task_id == "a", not_(TI.state == "running")))).count(),
                    query(func.min(TI.task_id)).filter(TI.task_id > "a").scalar(),
                    query(func.count(DagRun.id)).scalar(),
                    len(dag.get_task_instances()),
                    Pool.get_pool("default_pool").slots,
                    refusal,
                ]
            EmptyOperator(task_id="a") >> look() >> BashOperator(task_id="later", bash_command="false")
    """)
    run = project.run("d").succeeded()
    assert run.xcom("look") == ["look", 2, "later", 1, 3, 128, "A query is on one o"]
    assert run.states()["later"] == "skipped"
