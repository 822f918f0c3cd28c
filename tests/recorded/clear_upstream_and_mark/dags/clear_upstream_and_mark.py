from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("clear_upstream_and_mark", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    a, b, c, d = (BashOperator(task_id=name, bash_command="false" if name == "c" else "true") for name in "abcd")
    a >> b >> c >> d
