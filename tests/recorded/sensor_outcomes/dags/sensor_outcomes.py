from datetime import datetime, timedelta

from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.sensors.base import PokeReturnValue
from airflow.sensors.python import PythonSensor

with DAG("sensor_outcomes", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    def boom():
        raise ValueError

    quick = {"poke_interval": 1, "timeout": 1, "retry_delay": timedelta(seconds=1)}
    PythonSensor(task_id="times_out", python_callable=lambda: False, retries=2, **quick)
    PythonSensor(task_id="soft", python_callable=lambda: False, soft_fail=True, **quick) >> EmptyOperator(
        task_id="after"
    )
    PythonSensor(task_id="raises", python_callable=boom, retries=1, poke_interval=1, retry_delay=timedelta(seconds=1))
    PythonSensor(task_id="soft_raises", python_callable=boom, soft_fail=True, **quick)
    PythonSensor(task_id="silent", python_callable=boom, silent_fail=True, **quick)
    PythonSensor(task_id="never", python_callable=boom, never_fail=True, **quick)
    PythonSensor(task_id="value", python_callable=lambda: PokeReturnValue(True, {"a": 1}))
