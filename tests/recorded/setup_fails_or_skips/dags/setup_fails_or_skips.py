from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("setup_fails_or_skips", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    for name, command in (("failing", "false"), ("skipping", "exit 99"), ("fine", "true")):
        setup = BashOperator(task_id=f"{name}_setup", bash_command=command)
        work = BashOperator(task_id=f"{name}_work", bash_command="false")
        setup >> work >> BashOperator(task_id=f"{name}_teardown", bash_command="true").as_teardown(setups=setup)
