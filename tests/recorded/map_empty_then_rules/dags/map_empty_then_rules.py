from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

with DAG("map_empty_then_rules", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def nothing():
        return []

    @task
    def work(n):
        return n

    @task(trigger_rule="none_failed")
    def gather(values):
        return list(values or [])

    results = work.expand(n=nothing())
    gather(results)
    results >> EmptyOperator(task_id="default_rule")
    work.override(task_id="second").expand(n=results)
