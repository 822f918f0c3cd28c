from datetime import datetime

from airflow import DAG
from airflow.sdk import task

with DAG("counting_from_a_task", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def read(ti=None, run_id=None):
        return [
            ti.get_dr_count(ti.dag_id, states=["running"]),
            ti.get_dagrun_state(ti.dag_id, run_id),
            ti.get_ti_count(ti.dag_id, task_ids=["work"], states=["success"]),
            ti.get_task_states(ti.dag_id, task_ids=["work", "read"], run_ids=[run_id]),
        ]

    task(lambda n: n, task_id="work").expand(n=[1, 2]) >> read()
