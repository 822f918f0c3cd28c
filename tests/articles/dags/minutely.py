"""A Bash task, a Python task, and the two combined, each due every minute since 2023."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator


def every_minute(dag_id):
    return DAG(dag_id=dag_id, start_date=datetime(2023, 2, 13, 5, 12, 0), schedule_interval="* * * * *")


def greet():
    print("Hello from Python.")


only_bash = every_minute("only_bash")
BashOperator(task_id="roll", bash_command="echo $RANDOM", dag=only_bash)

only_python = every_minute("only_python")
PythonOperator(task_id="greet", python_callable=greet, dag=only_python)

combined = every_minute("combined")
first = PythonOperator(task_id="greet", python_callable=greet, dag=combined)
second = BashOperator(task_id="roll", bash_command="echo $RANDOM", dag=combined)
third = BashOperator(task_id="tell", bash_command='echo "rolled"', dag=combined)
first >> second >> third
