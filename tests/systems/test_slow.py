import json

import pytest

from support import code

pytestmark = pytest.mark.slow

# Hive's own command, played by Spark SQL on a Hive metastore.
HIVE = """#!/bin/bash
cd /data && exec spark-sql --master 'local[1]' --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 "${@/#-hiveconf/--hiveconf}"
"""


def test_s3_to_hive_loads_rows_that_a_query_reads(project, s3, monkeypatch):
    monkeypatch.setattr("support.until.__defaults__", ("a condition", 900))
    project.choose(programs=["openjdk=17"])
    project.setenv(PATH="/home/airflow/bin", SPARK_LOCAL_IP="127.0.0.1")
    project.connect("aws_default", "aws", **s3)
    project.connect("hive_cli_default", "hive_cli", extra=json.dumps({"use_beeline": False}))
    source = code("""
        from airflow.hooks.S3_hook import S3Hook
        from airflow.operators.s3_to_hive_operator import S3ToHiveTransfer
        with DAG("dag", schedule=None):
            @task
            def put():
                S3Hook().create_bucket("raw")
                S3Hook().load_string("name,n\\na,1\\nb,2\\n", "pets.csv", "raw")
            command = BashOperator(task_id="command", bash_command="install -D /opt/airflow/hive ~/bin/hive")
            load = S3ToHiveTransfer(task_id="load", s3_key="s3://raw/pets.csv", field_dict={"name": "STRING", "n": "INT"}, hive_table="pets", partition={"ds": "{{ ds }}"}, headers=True)
            [put(), command] >> load >> BashOperator(task_id="read", bash_command="hive -S -e 'SELECT max(ds), sum(n) FROM pets' 2>/dev/null")
    """)
    project.deploy({"dags/dag.py": source, "hive": HIVE, "requirements.txt": "pyspark"})
    assert project.run("dag", logical_date="2024-05-06T00:00:00Z").succeeded().xcom("read") == "2024-05-06\t3"


def test_a_dbt_project_runs_from_bash_and_through_cosmos(project, postgres):
    project.setenv(
        DBT_PASSWORD=postgres["password"],
        DBT_SEND_ANONYMOUS_USAGE_STATS="false",
        AIRFLOW__COSMOS__ENABLE_TELEMETRY="False",
    )
    profile = {
        "type": "postgres",
        "host": postgres["host"],
        "port": postgres["port"],
        "user": "etl",
        "password": "{{ env_var('DBT_PASSWORD') }}",
        "dbname": "postgres",
        "schema": "dbt",
    }
    project.deploy(
        {
            "requirements.txt": "dbt-postgres\nastronomer-cosmos\n",
            "dbt/dbt_project.yml": "name: shop\nprofile: shop\n",
            "dbt/profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": {"prod": profile}}}),
            "dbt/seeds/orders.csv": "id,cents\n1,250\n2,100\n",
            "dbt/models/total.sql": "SELECT sum(cents) AS cents FROM {{ ref('orders') }}",
            "dags/bash.py": code("""
            with DAG("bash", schedule=None):
                build = BashOperator(task_id="build", bash_command="cd /opt/airflow/dbt && dbt build")
                build >> BashOperator(task_id="show", bash_command="dbt -q show -s total --output json | tr -d ' \\n'", cwd="/opt/airflow/dbt")
        """),
            "dags/models.py": code("""
            from cosmos import DbtDag, ProfileConfig, ProjectConfig
            profile = ProfileConfig("shop", "prod", profiles_yml_filepath="/opt/airflow/dbt/profiles.yml")
            dag = DbtDag(dag_id="cosmos", schedule=None, project_config=ProjectConfig("/opt/airflow/dbt"), profile_config=profile)
        """),
        }
    )
    assert json.loads(project.run("bash").succeeded().xcom("show"))["show"] == [{"cents": 350}]
    assert set(project.run("cosmos").succeeded().states()) == {"orders_seed", "total_run"}
