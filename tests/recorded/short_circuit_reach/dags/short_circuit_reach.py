from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator

with DAG("short_circuit_reach", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    for name, ignore in (("all", True), ("near", False)):
        gate = task.short_circuit(lambda: False, task_id=name, ignore_downstream_trigger_rules=ignore)()
        (
            gate
            >> EmptyOperator(task_id=f"{name}_child")
            >> BashOperator(task_id=f"{name}_done", bash_command="echo ran", trigger_rule="all_done")
        )
