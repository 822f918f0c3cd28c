"""The same with decorators, a function from include/, and an ordinary operator at the end."""

import logging
from datetime import datetime
from typing import Dict

import requests
from include.quotes import sentence

from airflow.decorators import dag, task
from airflow.models import Variable
from airflow.operators.bash import BashOperator


@dag(schedule_interval="@daily", start_date=datetime(2021, 12, 1), catchup=False)
def taskflow_prices():
    @task(task_id="fetch", retries=2)
    def ask_the_api() -> Dict[str, float]:
        return requests.get(Variable.get("prices_url")).json()["bitcoin"]

    @task(multiple_outputs=True)
    def pick(quote: Dict[str, float]) -> Dict[str, float]:
        return {"usd": quote["usd"], "change": quote["usd_24h_change"]}

    @task
    def keep(picked: Dict[str, float]):
        logging.info(sentence(picked))

    keep(pick(ask_the_api())) >> BashOperator(task_id="tell", bash_command="echo done")


dag = taskflow_prices()
