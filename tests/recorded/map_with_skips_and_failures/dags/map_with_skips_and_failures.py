from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from airflow.operators.empty import EmptyOperator

with DAG("map_with_skips_and_failures", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def work(n):
        if n == 1:
            raise AirflowSkipException
        if n == 2:
            raise ValueError
        return None if n == 4 else n

    @task
    def gather(values):
        return list(values)

    results = work.expand(n=[0, 1, 2, 3, 4])
    for rule in ("all_done", "one_success", "none_skipped"):
        EmptyOperator(task_id=rule, trigger_rule=rule) << results
    gather.override(trigger_rule="all_done")(results)

    @task(trigger_rule="all_done")
    def again(n):
        return n * 10

    again.expand(n=results)
