import pytest

from support import code

DAGS = """
    from airflow.datasets import Dataset
    from airflow.utils.task_group import TaskGroup
    with DAG("etl", schedule="@daily", start_date=datetime(2099, 1, 1), tags=["a", "b"], params={"size": 2}, dagrun_timeout=timedelta(hours=1)):
        @task(retries=1, retry_delay=timedelta(0), outlets=[Dataset("s3://shop/orders")])
        def extract(day, ti=None):
            print(f"try {ti.try_number} for {day}")
            assert ti.try_number > 1
            return [1, 2]
        numbers = extract("{{ ds }}")
        with TaskGroup("load"):
            task(lambda n: n, task_id="each").expand(n=numbers)
    with DAG("report", schedule=[Dataset("s3://shop/orders")], tags=["a"]):
        EmptyOperator(task_id="t")
    with DAG("daily", schedule=timedelta(days=1), start_date=datetime(2026, 1, 1), end_date=datetime(2026, 1, 9), catchup=False):
        BashOperator(task_id="t", bash_command="echo {{ ds }}; test {{ ds }} != 2026-01-03")
    with DAG("waits", schedule=None):
        task(lambda: print("before") or wait_for("go") or print("after"), task_id="t")() >> EmptyOperator(task_id="next")
"""


@pytest.fixture
def shop(project):
    project.deploy({"dags/all.py": code(DAGS), "dags/bad.py": code("oops")}, clean=False)
    project.unpause("report")
    project.run(
        "etl", dag_run_id="one", logical_date="2099-01-02T00:00:00Z", run_after="2026-01-01T00:00:00Z"
    ).succeeded()
    project.finished_runs("report", 1)
    return project


DEPOT = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, Asset, AssetAlias, TaskGroup, task
stock, prices, latest = Asset("s3://depot/stock"), Asset("s3://depot/prices"), AssetAlias("latest")
with DAG("make", tags=["made"], description="%s"):
    @task(outlets=[stock, latest], task_display_name="Count the stock")
    def count(outlet_events, task_state_store, asset_state_store):
        outlet_events[latest].add(stock, extra={"shelf": "top", "odd": "\\0"})
        task_state_store.set("cursor", 7)
        return asset_state_store[stock].get("seen")
    with TaskGroup("pack"):
        first = EmptyOperator(task_id="box")
        first >> task(lambda n: n, task_id="label").expand(n=[1, 2])
    count() >> first
with DAG("both", schedule=stock & prices):
    EmptyOperator(task_id="t", pool="nowhere")
with DAG("ask"):
    ApprovalOperator(task_id="ask", subject="Ship it?")
"""


@pytest.fixture
def depot(server, web_api):
    """What `shop` lacks: two versions, a queued event, an alias, stored state, a warning and a question."""
    project = server.project(3).deploy({"dags/all.py": DEPOT % "old"}).deploy({"dags/all.py": DEPOT % "new"})
    project.connect("near", "generic", host="127.0.0.1", port=web_api, password="hush-hush")
    project.unpause("both")
    asking = project.trigger("ask", dag_run_id="one")
    project.run("make", dag_run_id="one").succeeded()
    asking.wait_for("ask", "awaiting_input")
    return project
