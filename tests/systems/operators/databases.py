from airflow.hooks.postgres_hook import PostgresHook
from airflow.operators.mysql_operator import MySqlOperator
from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from airflow.providers.mysql.hooks.mysql import MySqlHook
from airflow.providers.postgres.operators.postgres import PostgresOperator
from airflow.providers.sqlite.operators.sqlite import SqliteOperator

from airflow import DAG
from airflow.decorators import task

with DAG("postgres", schedule=None, default_args={"postgres_conn_id": "warehouse"}):
    make = PostgresOperator(task_id="make", sql="make.sql")
    add = PostgresOperator(task_id="add", sql="INSERT INTO sales VALUES (%(n)s, '{{ ds }}')", parameters={"n": 2})
    read = PostgresOperator.partial(task_id="read").expand(sql=["SELECT n, day::text FROM sales ORDER BY n"])
    check = SQLCheckOperator(task_id="check", conn_id="warehouse", sql="SELECT count(*) = 2 FROM sales")
    PostgresOperator(
        task_id="other",
        database="other",
        runtime_parameters={"search_path": "x"},
        sql="SELECT current_database(), current_setting('search_path')",
    )

    @task
    def hook():
        here = PostgresHook("warehouse")
        here.get_pandas_df("SELECT n FROM sales").to_sql("copied", here.get_sqlalchemy_engine(), if_exists="replace")
        among = here.get_records("SELECT n FROM copied WHERE n IN %(wanted)s", parameters={"wanted": (2, 9)})
        return [
            among,
            PostgresHook(postgres_conn_id="warehouse", schema="other").get_first("SELECT current_database()"),
        ]

    make >> add >> [read, check, hook()]

with DAG("mysql", schedule=None, default_args={"mysql_conn_id": "shop"}):
    make = MySqlOperator(task_id="make", sql=["DROP TABLE IF EXISTS pets", "CREATE TABLE pets (name text)"])
    add = MySqlOperator(task_id="add", sql="INSERT INTO pets VALUES (%s)", parameters=["Zoë"])
    MySqlOperator(task_id="other", database="other", sql="SELECT database()")

    @task
    def hook():
        MySqlHook("shop").insert_rows("pets", [("Rex",)])
        return MySqlHook("shop").get_pandas_df("SELECT name FROM pets ORDER BY name")["name"].tolist()

    make >> add >> hook() >> SQLExecuteQueryOperator(task_id="count", conn_id="shop", sql="SELECT count(*) FROM pets")

with DAG("sqlite", schedule=None):
    make = SqliteOperator(task_id="make", sql=["CREATE TABLE IF NOT EXISTS t (n)", "INSERT INTO t VALUES (7)"])
    make >> SqliteOperator(task_id="read", sql="SELECT max(n) FROM t")
