from datetime import datetime

from airflow.operators.dagrun_operator import TriggerDagRunOperator

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.sensors.external_task import ExternalTaskMarker

with DAG("marker_clears_other_dag_child", schedule=None, start_date=datetime(2024, 1, 1)):
    first, second, third = (BashOperator(task_id=name, bash_command="true") for name in ("first", "second", "third"))
    first >> second >> third

with DAG("marker_clears_other_dag", schedule=None, start_date=datetime(2024, 1, 1)) as dag:
    start = TriggerDagRunOperator(
        task_id="start",
        trigger_dag_id="marker_clears_other_dag_child",
        logical_date="{{ logical_date }}",
        wait_for_completion=True,
        poke_interval=1,
    )
    start >> ExternalTaskMarker(
        task_id="marker", external_dag_id="marker_clears_other_dag_child", external_task_id="second"
    )
