"""Three PythonOperators that pass a web API's answer along by XCom."""

import logging
from datetime import datetime

import requests
from airflow.operators.python_operator import PythonOperator

from airflow import DAG
from airflow.models import Variable


def fetch():
    return requests.get(Variable.get("prices_url")).json()["bitcoin"]


def pick(ti):
    quote = ti.xcom_pull(task_ids="fetch")
    logging.info(quote)
    ti.xcom_push(key="picked", value={"usd": quote["usd"], "change": quote["usd_24h_change"]})


def keep(ti):
    picked = ti.xcom_pull(task_ids="pick", key="picked")
    logging.info(f"Keeping {picked['usd']}, which moved {picked['change']}")


with DAG("classic_prices", schedule_interval="@daily", start_date=datetime(2021, 12, 1), catchup=False) as dag:
    steps = [PythonOperator(task_id=step.__name__, python_callable=step) for step in (fetch, pick, keep)]
    steps[0] >> steps[1] >> steps[2]
