from datetime import datetime

from airflow import DAG
from airflow.decorators import task

with DAG("xcom_pull_shapes", schedule=None, start_date=datetime(2024, 1, 1)) as dag:

    @task
    def one():
        return 1

    @task
    def silent():
        pass

    @task
    def many(n):
        return n

    def plain(value):
        return value if value is None or isinstance(value, (int, str)) else [plain(each) for each in value]

    @task
    def read(ti=None):
        return {
            "default": ti.xcom_pull("silent", default="none"),
            "list": plain(ti.xcom_pull(["one", "silent"])),
            "list_of_one": plain(ti.xcom_pull(["one"])),
            "mapped": plain(ti.xcom_pull("many")),
            "one_index": ti.xcom_pull("many", map_indexes=1),
            "some_indexes": plain(ti.xcom_pull("many", map_indexes=[2, 0])),
            "other_key": ti.xcom_pull("one", key="absent"),
        }

    [one(), silent(), many.expand(n=[5, 6, 7])] >> read()
