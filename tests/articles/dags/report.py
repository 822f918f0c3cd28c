"""A rescheduled sensor on a relative path, then a script file. Only the tasks have a start_date."""

import datetime as dt

from airflow.contrib.sensors.file_sensor import FileSensor
from airflow.operators.bash_operator import BashOperator

from airflow.models import DAG

report = DAG(dag_id="report", schedule_interval="0 0 * * *", default_args={"email": ["reports@example.com"]})
since = dt.datetime(2020, 2, 20)
arrived = FileSensor(
    task_id="arrived", filepath="data/needed.csv", mode="reschedule", poke_interval=0.2, start_date=since, dag=report
)
write = BashOperator(
    task_id="write", bash_command="report.sh", sla=dt.timedelta(seconds=5), start_date=since, dag=report
)
arrived >> write
