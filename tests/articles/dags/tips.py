"""A context manager, lists in dependencies, default_args, params at three levels, a Connection and a Variable read
at import, Airflow 1.10's whole context, and tasks made in a loop."""

from datetime import datetime

from airflow.hooks.base_hook import BaseHook
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python_operator import PythonOperator

from airflow import DAG
from airflow.models import Variable

chat_token = BaseHook.get_connection("chat").password
settings = Variable.get("tips_settings", deserialize_json=True)
shared = {
    "owner": "warehouse",
    "start_date": datetime(2024, 1, 1),
    "labels": {"team": "data"},
    "bigquery_conn_id": "unused",
    "params": {"second": "defaults", "third": "defaults"},
}


def look_around(**context):
    return {"keys": sorted(context), "token_length": len(chat_token), "owner": context["task"].owner}


with DAG(
    "tips", default_args=shared, schedule_interval=None, params=dict.fromkeys(["first", "second", "third"], "dag")
):
    copies = [BashOperator(task_id=f"copy_{table}", bash_command=f"echo {table}") for table in settings["tables"]]
    levels = BashOperator(
        task_id="levels",
        bash_command="echo {{ params.first }} {{ params.second }} {{ params.third }} "
        "{{ var.json.tips_settings.tables[0] }}",
        params={"third": "task"},
    )
    context = PythonOperator(task_id="context", python_callable=look_around, provide_context=True)
    DummyOperator(task_id="start") >> copies >> levels >> context
