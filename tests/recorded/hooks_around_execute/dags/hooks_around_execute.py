from datetime import datetime

from airflow import DAG
from airflow.exceptions import AirflowFailException, AirflowSkipException
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator

with DAG("hooks_around_execute", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    def skip(context):
        raise AirflowSkipException

    def refuse(context, result):
        raise AirflowFailException(result)

    BashOperator(task_id="skipped_first", bash_command="echo a", pre_execute=skip)
    BashOperator(task_id="unpushed", bash_command="echo c", do_xcom_push=False)
    PythonOperator(task_id="named", python_callable=lambda: {"a": 1, "b": None}, multiple_outputs=True)
    PythonOperator(task_id="not_a_dict", python_callable=lambda: [1], multiple_outputs=True)
    PythonOperator(task_id="falsy", python_callable=lambda: 0)
