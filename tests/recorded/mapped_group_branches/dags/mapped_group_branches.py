from datetime import datetime

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.operators.python import get_current_context

with DAG("mapped_group_branches", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task_group
    def each(n):
        @task.branch
        def pick(n):
            return "each.even" if n % 2 == 0 else "each.odd"

        @task
        def even(n):
            return n

        @task
        def odd(n):
            return -n

        @task(trigger_rule="none_failed_min_one_success")
        def join():
            return get_current_context()["ti"].map_index

        pick(n) >> [even(n), odd(n)] >> join()

    each.expand(n=[1, 2])
