from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.sdk import Asset

with DAG("state_store_outlives_tries", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    orders = Asset("state_store_outlives_tries")

    @task(retries=1, retry_delay=timedelta(seconds=1), outlets=[orders])
    def count(task_state_store=None, asset_state_store=None, ti=None):
        task_state_store.set("n", task_state_store.get("n", 0) + 1)
        if ti.try_number == 1:
            raise ValueError
        asset_state_store.set("seen", {"n": task_state_store.get("n")})
        return task_state_store.get("n")

    @task(inlets=[orders])
    def read(asset_state_store=None, task_state_store=None):
        return [asset_state_store[orders].get("seen"), task_state_store.get("n")]

    count() >> read()
