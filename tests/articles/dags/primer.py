"""Dates in default_args, quoting in Bash, op_kwargs, a branch on `ds`, and templates with an expression and a loop."""

import datetime as dt

from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python_operator import BranchPythonOperator, PythonOperator

from airflow.models import DAG

defaults = {"owner": "cl", "email": "team@example.com", "start_date": dt.datetime(2021, 3, 1), "retries": 2}
primer = DAG(dag_id="primer", default_args=defaults)


def square(x):
    print(x**2)


def by_year(**kwargs):
    return "recent" if kwargs["ds"] > "2020-12-31" else "old"


quoted = BashOperator(task_id="quoted", bash_command='echo "It\'s going well!"', dag=primer)
squared = PythonOperator(task_id="squared", python_callable=square, op_kwargs={"x": 10}, dag=primer)
branch = BranchPythonOperator(task_id="branch", python_callable=by_year, provide_context=True, dag=primer)
quoted >> branch << squared
branch >> DummyOperator(task_id="recent", dag=primer)
branch >> DummyOperator(task_id="old", dag=primer)

ONE = """
    echo "making {{ params.file }} for {{ ds }}"
"""
MANY = """
{% for file in params.files %}
    echo "making {{ file }} after {{ prev_ds_nodash }} in {{ dag.dag_id }} with {{ conf }}";
{% endfor %}
"""
BashOperator(task_id="one_report", bash_command=ONE, params={"file": "a.pdf"}, dag=primer)
BashOperator(task_id="many_reports", bash_command=MANY, params={"files": ["a.pdf", "b.pdf"]}, dag=primer)
