from datetime import datetime

from airflow import DAG
from airflow.decorators import task, task_group

with DAG("mapped_group_fails_one", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def first(n):
        if n == 2:
            raise ValueError
        return n

    @task
    def second(n):
        return n + 10

    @task_group
    def each(n):
        return second(first(n))

    @task(trigger_rule="all_done")
    def gather(values):
        return list(values)

    gather(each.expand(n=[1, 2, 3]))
