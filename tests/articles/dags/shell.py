"""Stands for the outside world, which leaves the files that sensors wait for."""

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("shell", schedule=None):
    BashOperator(task_id="run", bash_command="{{ dag_run.conf.command }}")
