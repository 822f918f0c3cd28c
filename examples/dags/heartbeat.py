"""Runs each minute and prints slowly, so that you can watch a log grow."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG(
    "heartbeat",
    description="Unpause it and watch its log grow.",
    schedule="* * * * *",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    tags=["example"],
):
    count = BashOperator(task_id="count", bash_command='for n in $(seq 10); do echo "beat $n of 10"; sleep 1; done')
    count >> BashOperator(task_id="report", bash_command="scripts/report.sh")
