"""Plugins, policies, loops, and XComs that are more than JSON."""

from support import Run, code, until


def test_links_and_labels_reach_the_api_and_only_web_links_the_page(project, visitor):
    project.deploy(
        {
            "plugins/links.py": """
from airflow.models import BaseOperatorLink
from airflow.operators.bash import BashOperator
from airflow.plugins_manager import AirflowPlugin
class Job(BaseOperatorLink):
    name, operators = "Job", [BashOperator]
    def get_link(self, operator, *, ti_key):
        return f"https://jobs.example/{ti_key.task_id}/{ti_key.map_index}"
class Script(BaseOperatorLink):
    name = "Script"
    def get_link(self, operator, dttm):
        return "javascript:alert(1)"
class Links(AirflowPlugin):
    name, operator_extra_links, global_operator_extra_links = "links", [Job()], [Script()]
""",
            "dags/dag.py": code("""
            with DAG("dag", schedule=None):
                BashOperator.partial(task_id="a", map_index_template="{{ task.bash_command }}!").expand(bash_command=["true", "false"])
        """),
        }
    )
    run = project.run("dag")
    assert [row["rendered_map_index"] for row in run.tasks().values()] == ["true!", "false!"]
    links = project.get(f"{run.path}/taskInstances/a/links", map_index=1)["extra_links"]
    assert links == {"Script": "javascript:alert(1)", "Job": "https://jobs.example/a/1"}
    page = visitor.get(f"{run.page}/tasks/a?map_index=1").text
    assert "https://jobs.example/a/1" in page
    assert "javascript:" not in page


def test_listeners_policies_and_priority_strategies(project):
    project.deploy(
        {
            "config/airflow_local_settings.py": """
from airflow.exceptions import AirflowClusterPolicySkipDag
def task_policy(task):
    task.retries, task.retry_delay = 1, 0
def dag_policy(dag):
    if "draft" in dag.tags:
        raise AirflowClusterPolicySkipDag
""",
            "plugins/ears.py": """
from airflow.listeners import hookimpl
from airflow.models import Variable
from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy
class Ears:
    @hookimpl
    def on_task_instance_failed(self, task_instance, error):
        Variable.set(f"failed{task_instance.try_number}", error)
    @hookimpl
    def on_dag_run_failed(self, dag_run, msg):
        Variable.set("run", msg)
class ByName(PriorityWeightStrategy):
    def get_weight(self, ti):
        return len(ti.task_id)
class Plugin(AirflowPlugin):
    name, listeners = "ears", [Ears()]
""",
            "dags/dag.py": code("""
            draft = DAG("draft", tags=["draft"])
            with DAG("dag", schedule=None):
                BashOperator(task_id="seven77", bash_command="exit 3", weight_rule="ears.ByName")
        """),
        }
    )
    assert project.dag_ids() == ["dag"]
    assert project.run("dag").tasks()["seven77"]["priority_weight"] == 7
    assert until(lambda: project.variable("run")) == "task_failure"
    assert project.variable("failed1") == project.variable("failed2") == "The command exited with code 3."


def test_a_loop_remaps_each_time_goes_on_after_a_failure_and_starts_over_when_cleared(server):
    project = server.project(3).deploy("""
        with DAG("dag"):
            @task_group
            def grow():
                @task
                def items(*, loop):
                    assert loop.index < 3 or Variable.get("mended", None)
                    return [*(loop.previous or []), loop.index]
                task(lambda n: n * 2, task_id="double").expand(n=items())
            grow.loop(max_iterations=3) >> task(lambda ti: ti.xcom_pull("grow.double"), task_id="after")()
    """)
    run = project.run("dag")
    assert (run.state, run.tries()["grow.items"]) == ("failed", 3)
    project.set("mended")
    assert run.clear(only_failed=True).wait().xcom("after") == [8, 8, 6]
    project.call("POST", f"{run.path}/clear", {"dry_run": False})
    assert (run.wait().xcom("after"), run.tries()["grow.items"]) == ([8, 8, 6], 7)


def test_a_large_xcom_is_a_file_that_goes_with_its_row(project, server):
    project.deploy("""
        with DAG("dag", schedule=None):
            big = task(lambda: ["x" * 400_000, "y"], task_id="big")()
            task(lambda text: len(text), task_id="size").expand(text=big)
    """)
    before = set(server.data.glob("storage/*/xcoms/*"))
    run = project.run("dag")
    assert (run.xcom("size", map_index=0), len(run.xcom("big")[0])) == (400_000, 400_000)
    (first,) = set(server.data.glob("storage/*/xcoms/*")) - before
    run.clear("big").wait()
    server.shell(
        "from apps.runs.models import Litter; from django.utils.timezone import now; Litter.objects.update(due_at=now())"
    )
    until(lambda: not first.exists(), "the old file to go")
    assert run.xcom("big")[1] == "y"


def test_a_dag_of_too_many_tasks_fails_only_its_file(project):
    huge = code('with DAG("huge", schedule=None):\n    [EmptyOperator(task_id=f"t{n}") for n in range(20_001)]')
    deployment = project.deploy({"dags/huge.py": huge, "dags/fine.py": code('dag = DAG("fine")')}, clean=False)
    assert "20,001 tasks; the limit is 20,000" in deployment["errors"][0]["message"]
    assert project.dag_ids() == ["fine"]


def test_a_dagbag_holds_the_projects_dags_and_its_errors(project):
    inspector = code("""
        from airflow.models import DagBag
        with DAG("dag", schedule=None):
            task(lambda: [sorted((bag := DagBag()).dag_ids), list(bag.import_errors)], task_id="list")()
    """)
    project.deploy({"dags/a.py": inspector, "dags/b.py": code('b = DAG("b")'), "dags/c.py": code("1 / 0")}, clean=False)
    assert project.run("dag").xcom("list") == [["b", "dag"], ["/opt/airflow/dags/c.py"]]


def test_a_sub_dag_is_retried_from_its_failure_and_cleared_whole(project):
    project.deploy("""
        from airflow.operators.subdag_operator import SubDagOperator
        with DAG("dag.inner", schedule="@daily", start_date=datetime(2024, 1, 1)) as inner:
            BashOperator(task_id="first", bash_command="echo {{ ds }}") >> BashOperator(task_id="second", bash_command="test {{ ti.try_number }} != 1")
        with DAG("dag", schedule=None):
            SubDagOperator(task_id="inner", subdag=inner, retries=1, retry_delay=0) >> task(lambda ti: ti.xcom_pull("first", "dag.inner"), task_id="read")()
    """)
    run = project.run("dag", logical_date="2024-05-06T00:00:00Z")
    (child,) = [Run(project, "dag.inner", row["dag_run_id"]) for row in project.runs("dag.inner")]
    assert (run.xcom("read"), child.tries()) == ("2024-05-06", {"first": 1, "second": 2})
    assert (run.clear("inner").wait().state, child.tries()) == ("success", {"first": 2, "second": 3})


def test_a_function_fills_in_or_calls_off_a_trigger_as_in_1_10(project):
    project.deploy("""
        from airflow.operators.dagrun_operator import TriggerDagRunOperator
        def decide(context, order):
            order.payload = {"from": context["task"].task_id}
            return context["task"].task_id == "yes" and order
        target = DAG("target", schedule_interval=None)
        with DAG("dag", schedule_interval=None):
            [TriggerDagRunOperator(task_id=name, trigger_dag_id="target", python_callable=decide) for name in ("yes", "no")]
    """)
    project.run("dag").succeeded()
    assert [run["conf"] for run in project.runs("target")] == [{"from": "yes"}]
