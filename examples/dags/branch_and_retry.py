"""Written as for Airflow 1.10: a branch, a task that needs a second try, and a join."""

from datetime import timedelta

from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python_operator import BranchPythonOperator, PythonOperator

from airflow import DAG


def choose(**context):
    return "full_load" if context["params"]["full"] else "quick_load"


def load(**context):
    if context["ti"].try_number == 1:
        raise ConnectionError("The first try always fails, to show a retry.")
    print("Loaded the rows of", context["ds"])


dag = DAG(
    "branch_and_retry",
    description='Start it by hand. The conf {"full": true} takes the other branch.',
    schedule_interval=None,
    params={"full": False},
    default_args={"start_date": "2024-01-01", "retries": 1, "retry_delay": timedelta(seconds=3)},
    tags=["example"],
)

branch = BranchPythonOperator(task_id="choose", python_callable=choose, provide_context=True, dag=dag)
loads = [PythonOperator(task_id=name, python_callable=load, dag=dag) for name in ("quick_load", "full_load")]
branch >> loads >> DummyOperator(task_id="done", trigger_rule="none_failed_min_one_success", dag=dag)
