from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException

with DAG("map_dict_and_transforms", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def give(value):
        return value

    @task
    def echo(item):
        return repr(list(item) if isinstance(item, (list, tuple)) else item)

    def odd_only(n):
        if n % 2 == 0:
            raise AirflowSkipException
        return n

    numbers, letters = give.override(task_id="numbers")([1, 2, 3]), give.override(task_id="letters")(["a"])
    echo.override(task_id="pairs").expand(item=give.override(task_id="table")({"x": 1, "y": 2}))
    echo.override(task_id="zipped").expand(item=numbers.zip(letters, fillvalue="-"))
    echo.override(task_id="odd").expand(item=numbers.map(odd_only))
    echo.override(task_id="joined").expand(item=numbers.concat(letters))
