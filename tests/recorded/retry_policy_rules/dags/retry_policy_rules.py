from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.sdk import ExceptionRetryPolicy, RetryAction, RetryRule

with DAG("retry_policy_rules", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    policy = ExceptionRetryPolicy(
        [RetryRule(KeyError, RetryAction.FAIL), RetryRule("builtins.OSError", retry_delay=timedelta(seconds=1))]
    )

    @task(retries=2, retry_delay=timedelta(hours=1), retry_policy=policy)
    def work(kind, ti=None):
        if ti.try_number < 2:
            raise {"key": KeyError, "file": FileNotFoundError}[kind]()
        return ti.try_number

    work.override(task_id="key")("key")
    work.override(task_id="file")("file")
