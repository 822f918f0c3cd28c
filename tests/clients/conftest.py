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
