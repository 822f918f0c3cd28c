from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG(
    "params_layers", schedule=None, start_date=datetime(2024, 1, 1), params={"a": "dag", "b": "dag", "c": "dag"}
) as dag:
    BashOperator(
        task_id="own",
        bash_command="echo {{ params.a }} {{ params.b }} {{ params.c }}",
        params={"b": "task", "c": "task"},
    )
    BashOperator.partial(task_id="mapped", bash_command="echo {{ params.b }} {{ params.c }}").expand(
        params=[{"b": "x"}, {"b": "y", "c": "z"}]
    )
