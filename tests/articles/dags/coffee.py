"""A whole pipeline: a sensor, files left in a home folder and in the working folder, the project's own module, and a
branch on the weekday. On Sundays it sends no mail."""

import datetime as dt
import json

from airflow.contrib.sensors.file_sensor import FileSensor
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.email_operator import EmailOperator
from airflow.operators.python_operator import BranchPythonOperator, PythonOperator
from dags.pantry import scrape, tidy

from airflow.models import DAG

defaults = {
    "start_date": dt.datetime(2021, 1, 1),
    "sla": dt.timedelta(hours=1),
    "email": ["kitchen@example.com"],
    "email_on_failure": True,
    "email_on_retry": False,
    "email_on_success": False,
}
dag = DAG(dag_id="coffee", default_args=defaults, end_date=dt.datetime(2021, 1, 3), catchup=False)


def load(**kwargs):
    with open("./resources/coffees.json") as file:
        return json.load(file)


def weekday_or_sunday(**kwargs):
    return "remind" if kwargs["execution_date"].weekday() < 6 else "rest"


def step(function):
    return PythonOperator(task_id=function.__name__, python_callable=function, provide_context=True, dag=dag)


low = FileSensor(task_id="low", filepath="/home/kitchen/low.tmp", poke_interval=0.2, dag=dag)
sweep = BashOperator(task_id="sweep", bash_command="rm -f /home/kitchen/*.tmp", dag=dag)
remind = EmailOperator(
    task_id="remind",
    to="kitchen@example.com",
    subject="Buy coffee",
    html_content="<p>On offer on {{ ds }}: {{ task_instance.xcom_pull(task_ids='load').get('coffees') }}</p>",
    files="things.json",
    dag=dag,
)
branch = BranchPythonOperator(task_id="branch", python_callable=weekday_or_sunday, provide_context=True, dag=dag)
low >> sweep >> step(scrape) >> step(tidy) >> step(load) >> branch >> [remind, DummyOperator(task_id="rest", dag=dag)]
